#nullable enable
using System;
using System.Collections.Generic;
using System.Threading.Tasks;

namespace Fangate
{
    /// <summary>A client's settings. They are read once, when it is made.</summary>
    public sealed class ClientOptions
    {
        /// <summary>
        /// The gateways, which are tried in turn: <c>wss://host:port</c>, or with a <see cref="PublicKey"/> <c>host:port</c>.
        /// </summary>
        public IReadOnlyList<string> Gateways { get; set; } = Array.Empty<string>();

        /// <summary>
        /// The text of <c>gateway.pub</c>. If it is set, the client uses Noise and UDP through the C library, instead
        /// of WebSockets.
        /// </summary>
        public string? PublicKey { get; set; }

        /// <summary>
        /// Fetches a token. <see cref="Client.Poll"/> calls it before each login. If it fails, so does that attempt.
        /// </summary>
        public Func<Task<string>>? GetToken { get; set; }

        /// <summary>
        /// A token for one login, instead of <see cref="GetToken"/>. The session still resumes, but once it has ended
        /// the client closes.
        /// </summary>
        public string? Token { get; set; }

        /// <summary>How long an attempt waits for its token.</summary>
        public TimeSpan TokenTimeout { get; set; } = TimeSpan.FromSeconds(15);

        /// <summary>The first delay before a reconnection. It doubles, and up to half of it is taken off at random.</summary>
        public TimeSpan MinBackoff { get; set; } = TimeSpan.FromMilliseconds(500);

        /// <summary>The longest delay before a reconnection.</summary>
        public TimeSpan MaxBackoff { get; set; } = TimeSpan.FromSeconds(30);

        /// <summary>How many attempts in a row may fail.</summary>
        public int MaxAttempts { get; set; } = int.MaxValue;

        /// <summary>How many unsent bytes make a send fail as full.</summary>
        public int MaxSendBytes { get; set; } = 1 << 20;

        /// <summary>How many bytes of events may wait for <see cref="Client.Poll"/> before the client stops reading.</summary>
        public int MaxEventBytes { get; set; } = 4 << 20;

        /// <summary>Whether a lost connection is resumed where the gateway allows, so that nothing is lost.</summary>
        public bool Resume { get; set; } = true;

        internal ClientOptions CheckedCopy()
        {
            var copy = (ClientOptions)MemberwiseClone();
            copy.Gateways = new List<string>(Gateways);
            Require(Gateways.Count > 0, "Gateways is empty");
            Require((GetToken == null) != (Token == null), "set either GetToken or Token");
            foreach (string gateway in Gateways)
            {
                bool isUrl = Uri.TryCreate(gateway, UriKind.Absolute, out Uri? url) && url.Scheme is "ws" or "wss";
                Require(isUrl || PublicKey != null, $"{gateway}: write wss://host:port, or set PublicKey");
                Require(!isUrl || PublicKey == null, $"{gateway}: with a PublicKey, write host:port");
            }
            Require(TokenTimeout.Ticks > 0 && MinBackoff.Ticks > 0 && MaxBackoff.Ticks > 0, "each time must be above 0");
            Require(MaxAttempts > 0 && MaxSendBytes > 0 && MaxEventBytes > 0, "each limit must be above 0");
            return copy;
        }

        private static void Require(bool holds, string problem)
        {
            if (!holds) throw new ArgumentException(problem);
        }
    }
}
