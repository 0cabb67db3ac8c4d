#nullable enable
using System;
using System.Diagnostics;
using System.Linq;
using System.Threading.Tasks;

namespace Fangate
{
    /// <summary>
    /// A player's connection to a gateway. It logs in, resumes and reconnects by itself. Use it from one thread at a time.
    /// </summary>
    public sealed class Client : IDisposable
    {
        /// <summary>
        /// After a session has lasted this long, the delay before a reconnection starts again from the shortest.
        /// </summary>
        private const double LastingMs = 30_000;

        private readonly ClientOptions options;
        private readonly Stopwatch clock = Stopwatch.StartNew();
        private readonly Random random = new();
#pragma warning disable CA1859 // Only a WebGL build has a single kind of session.
        private ISession? session;
#pragma warning restore CA1859
        /// <summary>The call of <c>GetToken</c> that the present attempt has made.</summary>
        private Task<string>? token;
        /// <summary>An earlier call that outlasted its attempt. It may serve a later one, so a slow login service gets through.</summary>
        private Task<string>? overdueToken;
        private double attemptAt;
        private double? loggedInAt;
        private int nextGateway;
        /// <summary>Attempts in a row that did not log in.</summary>
        private int failures;
        /// <summary>
        /// Reconnections since the last lasting session. A login alone does not reset this, since a backend may kick
        /// the client after each one.
        /// </summary>
        private int retries;
        private bool isClosed;

        /// <summary>Makes a client, which starts to connect at its first poll.</summary>
        /// <exception cref="ArgumentException">An option is wrong.</exception>
        public Client(ClientOptions options)
        {
            this.options = options.CheckedCopy();
        }

        private double Now => clock.Elapsed.TotalMilliseconds;

        /// <summary>Takes the next event, and never waits. Call it in each frame until it returns false.</summary>
        /// <exception cref="DllNotFoundException">There is a public key, but no C library.</exception>
        /// <exception cref="ArgumentException">The C library refuses the public key or an address.</exception>
        public bool Poll(out ClientEvent next)
        {
            next = default;
            if (isClosed) return false;
            if (session == null && Attempt() is string problem)
            {
                next = Lose(ClientEvent.End(Reason.ConnectionLost, problem));
                return true;
            }
            if (session == null || !session.Poll(out next)) return false;
            if (next.Type == ClientEventType.Connected) loggedInAt = Now;
            if (next.Type == ClientEventType.Closed) next = Lose(next);
            return true;
        }

        /// <summary>Queues a message for the backend on a route. The payload is copied.</summary>
        /// <remarks>A login counts only once its event has been polled, so what is sent again after that event cannot arrive twice.</remarks>
        public SendResult Send(string route, uint kind, ReadOnlySpan<byte> payload) =>
            session == null || loggedInAt == null ? SendResult.NotConnected : session.Send(route, kind, payload);

        /// <summary>
        /// Sends what is queued, resuming first if necessary, and closes the client for good. Returns false if the wait
        /// was too short for that.
        /// </summary>
        public bool Close(TimeSpan wait)
        {
            bool isAllSent = session?.Close(wait) ?? true;
            session = null;
            isClosed = true;
            return isAllSent;
        }

        /// <summary>Closes with a wait of 200 ms.</summary>
        public void Dispose() => Close(TimeSpan.FromMilliseconds(200));

        /// <summary>
        /// Starts a session once the delay has passed and the token has come. Returns the cause if the token fails.
        /// </summary>
        private string? Attempt()
        {
            if (Now < attemptAt) return null;
            if (overdueToken?.IsCompleted == true)
            {
                if (overdueToken.IsCompletedSuccessfully) token = overdueToken;
                overdueToken = null;
            }
            if (token == null)
            {
                token = FetchToken();
                attemptAt = Now;
            }
            if (!token.IsCompleted)
            {
                if (Now - attemptAt <= options.TokenTimeout.TotalMilliseconds) return null;
                overdueToken ??= token;
                return "GetToken did not answer in time";
            }
            overdueToken = null;
            if (!token.IsCompletedSuccessfully) return $"GetToken failed: {token.Exception?.GetBaseException().Message}";
            string text = token.Result?.Trim() ?? "";
            if (!IsJwt(text))
            {
                // The text stays out of the message, since it may hold a secret.
                return $"the {text.Length} characters given are no JWT; the login service may have sent an error page";
            }
            string[] gateways = options.Gateways.Skip(nextGateway).Concat(options.Gateways.Take(nextGateway)).ToArray();
            nextGateway = (nextGateway + 1) % gateways.Length;
            StartSession(gateways, text);
            return null;
        }

        private void StartSession(string[] gateways, string text)
        {
            if (options.PublicKey == null)
            {
                session = new WebSockets.PumpedSession(gateways, text, options);
                return;
            }
#if UNITY_WEBGL && !UNITY_EDITOR
            throw new ArgumentException("WebGL has only WebSockets: leave PublicKey out");
#else
            session = new Native.NativeSession(gateways, text, options);
#endif
        }

        /// <summary>Turns an exception into a failed task.</summary>
        private async Task<string> FetchToken() => options.Token ?? await options.GetToken!();

        private static bool IsJwt(string text) =>
            text.Count(letter => letter == '.') == 2 && text.All(letter => char.IsLetterOrDigit(letter) || "._+/=-".Contains(letter));

        private ClientEvent Lose(ClientEvent end)
        {
            session?.Close(TimeSpan.Zero);
            session = null;
            token = null;
            double longestMs = options.MaxBackoff.TotalMilliseconds;
            failures = loggedInAt == null ? failures + 1 : 0;
            if (Now - loggedInAt >= Math.Min(LastingMs, longestMs)) retries = 0;
            loggedInAt = null;
            isClosed = options.GetToken == null || !end.Reason.ShouldRetry() || failures >= options.MaxAttempts;
            if (isClosed) return end;

            double backoffMs = Math.Min(options.MinBackoff.TotalMilliseconds * Math.Pow(2, retries), longestMs);
            retries += 1;
            end.Type = ClientEventType.Reconnecting;
            end.RetryAfter += TimeSpan.FromMilliseconds(backoffMs * (1 - random.NextDouble() / 2));
            attemptAt = Now + end.RetryAfter.TotalMilliseconds;
            return end;
        }
    }
}
