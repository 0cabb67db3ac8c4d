#nullable enable
using System;
using System.Collections.Generic;
using System.Text;

namespace Fangate.WebSockets
{
    /// <summary>The protocol of one login over WebSockets. Times are milliseconds on the caller's clock.</summary>
    internal sealed class Session
    {
        /// <summary>How long the gateway may take to answer a login, once the socket is open.</summary>
        public const double WelcomeTimeoutMs = 15_000;
        private const long ResumeCapability = 2;
        /// <summary>The most bytes that a message's type, route and kind take together.</summary>
        private const int MessageHeaderBytes = 7;
        /// <summary>A longer gap between two advances means that the program was suspended.</summary>
        private const double SuspensionMs = 500;

        private readonly string[] gateways;
        private readonly ClientOptions options;
        private readonly Func<string, ISocket> dial;
        private readonly Random random;
        private readonly List<string> routes = new();
        private readonly List<bool> isRouteUp = new();
        private Connection? connection;
        /// <summary>The session's streams. Null unless the gateway has agreed on resumes.</summary>
        private Streams? streams;
        /// <summary>
        /// The resume that is under way, from the loss of a connection until the gateway answers on a new one.
        /// </summary>
        private Interruption? interruption;
        private byte[] ticket = Array.Empty<byte>();
        private double resumeWindowMs;
        /// <summary>The delay from the last go-away, which also applies to a close that does not repeat it.</summary>
        private TimeSpan retryAfter;
        private int maxPayloadBytes;
        private bool isLoggedIn;
        private double advancedAt;

        /// <summary>Starts a login at the first of the gateways.</summary>
        public Session(string[] gateways, string token, ClientOptions options, Func<string, ISocket> dial, Random random, double now)
        {
            this.gateways = gateways;
            this.options = options;
            this.dial = dial;
            this.random = random;
            advancedAt = now;
            Greet(dial(gateways[0]), token, WelcomeTimeoutMs, now);
        }

        public EventQueue Events { get; } = new();
        public bool HasEnded => connection == null && interruption == null;
        public long UnsentBytes => (streams?.UnsentBytes ?? 0) + (connection?.Socket.UnsentBytes ?? 0);
        /// <summary>Whether the gateway has acknowledged every message, or without resumes whether each has left.</summary>
        public bool IsDelivered => streams != null ? streams.Outgoing.Length == 0 : UnsentBytes == 0;

        /// <summary>Asks the gateway to acknowledge at once, and not in its own time.</summary>
        public void HastenAcknowledgement(double now)
        {
            if (!IsDelivered && connection?.Streams != null) connection.Flush(now, probe: true);
        }

        public SendResult Send(string route, uint kind, ReadOnlySpan<byte> payload, double now)
        {
            if (!isLoggedIn || HasEnded) return SendResult.NotConnected;
            int number = routes.IndexOf(route);
            if (number < 0) return SendResult.UnknownRoute;
            if (payload.Length > maxPayloadBytes) return SendResult.TooLarge;
            if (!isRouteUp[number] || Events.HasRouteUp(route)) return SendResult.RouteDown;
            if (UnsentBytes > options.MaxSendBytes) return SendResult.Full;
            Frame.Write(streams?.Outgoing ?? connection!.Output, Frame.Message, stackalloc long[] { number, kind }, payload);
            connection?.Flush(now);
            return SendResult.Ok;
        }

        /// <summary>Reads what has come, sends what is due, and looks at the deadlines.</summary>
        public void Advance(double now)
        {
            bool isFull = Events.Bytes >= options.MaxEventBytes;
            if (isFull || now - advancedAt > SuspensionMs) connection?.PostponeDeadlines(now - advancedAt);
            advancedAt = now;
            if (connection == null && interruption != null) Redial(interruption, now);
            if (connection != null && !isFull) Read(connection, now);
            connection?.Flush(now);
        }

        /// <summary>
        /// Ends the session. Returns its socket, which closes once the close frame is sent, and which the caller then
        /// frees.
        /// </summary>
        public ISocket? Leave(double now)
        {
            ISocket? socket = connection?.Socket;
            if (connection != null) Frame.Write(connection.Output, Frame.Close, stackalloc long[] { (long)Reason.Normal, 0, 0 });
            connection?.Flush(now);
            if (socket?.State == SocketState.Open) socket.Leave();
            else socket?.Abandon();
            connection = null;
            interruption?.Stop();
            interruption = null;
            return socket;
        }

        private void Greet(ISocket socket, string token, double welcomeMs, double now)
        {
            var fields = new ByteQueue();
            fields.AddNumber(options.Resume ? ResumeCapability : 0);
            fields.AddText(token);
            if (options.Resume)
            {
                fields.AddNumber(ticket.Length);
                fields.Add(ticket);
                fields.AddNumber(streams?.Received ?? 0);
                fields.AddNumber(Streams.WindowBytes);
            }
            connection = new Connection(socket, welcomeMs, now);
            Frame.Write(connection.Output, Frame.Greeting, default, fields.Span);
        }

        private void Redial(Interruption current, double now)
        {
            double welcomeMs = current.AnswerMs;
            if (current.Advance(now) is ISocket socket) Greet(socket, "", welcomeMs, now);
            else if (current.HasGivenUp) End(current.Cause);
        }

        private void Read(Connection current, double now)
        {
            current.Receive(now);
            while (connection == current && current.TakeFrame(out ReadOnlySpan<byte> frame))
            {
                var fields = new FieldReader(frame);
                long type = fields.Fixed(1);
                if (Frame.IsInStream(type) && streams?.TakeFrame(frame.Length, now) == false) continue;
                if (!Handle(type, ref fields, now) || fields.HasFailed)
                {
                    End(ClientEvent.End(Reason.ProtocolError, $"a frame of type {type} is malformed"));
                }
            }
            if (connection == current && current.Failure(now) is ClientEvent failure) Lose(failure, now);
        }

        /// <summary>Handles one frame. Returns false if the frame violates the protocol.</summary>
        private bool Handle(long type, ref FieldReader fields, double now)
        {
            switch (type)
            {
                case Frame.Message:
                    var message = new ClientEvent { Type = ClientEventType.Message, Kind = (uint)fields.Varint() };
                    if (!fields.HasFailed) Events.Add(message, fields.Rest);
                    return true;
                case Frame.Ack:
                    return streams?.TakeAck(ref fields, now) ?? true;
                case Frame.Seek:
                    return streams?.Seek(fields.Varint()) ?? true;
                case Frame.Greeting:
                    TakeWelcome(ref fields, now);
                    return true;
                case Frame.Session:
                    return StartStreams(ref fields);
                case Frame.Close:
                    var end = ClientEvent.End((Reason)(ushort)fields.Varint(), null);
                    end.RetryAfter = Time(ref fields);
                    end.Detail = fields.Text();
                    if (!fields.HasFailed) Lose(end, now);
                    return true;
                case Frame.GoAway:
                    TimeSpan deadline = Time(ref fields);
                    retryAfter = Time(ref fields);
                    // A draining gateway lets nobody resume, so this connection is the session's last.
                    ticket = Array.Empty<byte>();
                    connection!.WaitForLateAnswers();
                    Events.Add(new ClientEvent { Type = ClientEventType.GoAway, Deadline = deadline, RetryAfter = retryAfter });
                    return true;
                case Frame.RouteUp:
                    return ChangeRoute(ClientEventType.RouteUp, ref fields);
                case Frame.RouteDown:
                    return ChangeRoute(ClientEventType.RouteDown, ref fields);
                case Frame.Transferred:
                    return ChangeRoute(ClientEventType.Transferred, ref fields);
                default:
                    return true;
            }
        }

        private static TimeSpan Time(ref FieldReader fields) => TimeSpan.FromMilliseconds((uint)fields.Varint());

        private void TakeWelcome(ref FieldReader fields, double now)
        {
            long capabilities = fields.Varint();
            long heartbeatMs = fields.Varint();
            long idleMs = fields.Varint();
            int maxFrameBytes = (int)Math.Min(fields.Varint(), int.MaxValue);
            connection!.SetTerms(heartbeatMs, idleMs, maxFrameBytes, now);
            // A resume's welcome shows the routes as they are now, so it is ignored: the stream reports their changes
            // in order.
            if (isLoggedIn) return;
            string user = fields.Text();
            for (long left = fields.Varint(); left > 0 && !fields.HasFailed; left--)
            {
                routes.Add(fields.Text());
                isRouteUp.Add(fields.Varint() == 1);
            }
            if (fields.HasFailed) return;
            isLoggedIn = true;
            maxPayloadBytes = maxFrameBytes - MessageHeaderBytes;
            if ((capabilities & ResumeCapability) != 0) streams = new Streams();
            Events.Add(new ClientEvent { Type = ClientEventType.Connected, User = user });
        }

        private bool StartStreams(ref FieldReader fields)
        {
            if (streams == null) return true;
            if (!streams.Connect(fields.Varint(), fields.Varint())) return false;
            ticket = fields.Bytes().ToArray();
            resumeWindowMs = fields.Varint();
            ReadOnlySpan<byte> address = fields.Bytes();
            if (!address.IsEmpty) gateways[0] = Encoding.UTF8.GetString(address);
            connection!.Streams = streams;
            if (interruption != null) Events.Add(new ClientEvent { Type = ClientEventType.Resumed });
            interruption = null;
            return true;
        }

        private bool ChangeRoute(ClientEventType type, ref FieldReader fields)
        {
            long number = fields.Varint();
            if (number >= routes.Count) return false;
            bool isDown = type == ClientEventType.RouteDown;
            isRouteUp[(int)number] = !isDown;
            Reason reason = isDown ? (Reason)(ushort)fields.Varint() : Reason.None;
            Events.Add(new ClientEvent { Type = type, Route = routes[(int)number], Reason = reason });
            return true;
        }

        /// <summary>Gives up the connection, and then resumes or ends the session.</summary>
        private void Lose(ClientEvent cause, double now)
        {
            bool isResuming = interruption != null;
            bool isPathFailure = cause.Reason is Reason.ConnectionLost or Reason.BadRecord or Reason.IdleTimeout or Reason.Restarting;
            // The gateway refuses a resume for these reasons before it checks the ticket, so a later attempt may
            // succeed.
            bool isDelay = cause.Reason is Reason.HandshakeTimeout or Reason.RateLimited or Reason.GatewayFull or Reason.TooManyConnections;
            if (ticket.Length == 0 || !(isPathFailure || (isResuming && isDelay)))
            {
                End(cause);
                return;
            }
            connection!.Socket.Abandon();
            connection = null;
            if (isResuming) return;
            interruption = new Interruption(gateways, dial, random, resumeWindowMs, now) { Cause = cause };
            cause.Type = ClientEventType.Interrupted;
            Events.Add(cause);
        }

        private void End(ClientEvent cause)
        {
            connection?.Socket.Abandon();
            connection = null;
            interruption?.Stop();
            interruption = null;
            if (cause.RetryAfter < retryAfter) cause.RetryAfter = retryAfter;
            Events.Add(cause);
        }
    }
}
