#if !(UNITY_WEBGL && !UNITY_EDITOR)
#nullable enable
using System;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Security;
using System.Net.Sockets;
using System.Net.WebSockets;
using System.Runtime.InteropServices;
using System.Security.Cryptography;
using System.Text;
using System.Threading;
using System.Threading.Tasks;

namespace Fangate.WebSockets
{
    /// <summary>
    /// Opens a WebSocket on a TCP connection of our own. <see cref="ClientWebSocket"/> hides its socket: it tries a name's
    /// addresses one after another, and on Mono it leaves Nagle's algorithm on and cannot stop a dial.
    /// </summary>
    internal static class WebSocketDialer
    {
        private const string Subprotocol = "fangate.v1";
        /// <summary>What a server appends to the client's key (RFC 6455, section 1.3).</summary>
        private const string AcceptSuffix = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
        private const int KeyBytes = 16;
        private const int MaxResponseBytes = 16 << 10;
        /// <summary>WebSocket pings are off, since the session has heartbeats of its own.</summary>
        private static readonly TimeSpan NoKeepAlive = Timeout.InfiniteTimeSpan;

        public static async Task<WebSocket> Connect(Uri url, CancellationToken cancellation)
        {
            if (NeedsProxy(url)) return await ConnectThroughProxy(url, cancellation).ConfigureAwait(false);
            Socket socket = await TcpDialer.Connect(url.IdnHost, url.Port, cancellation).ConfigureAwait(false);
            Stream stream = new NetworkStream(socket, ownsSocket: true);
            try
            {
                using CancellationTokenRegistration closing = cancellation.Register(socket.Dispose);
                if (url.Scheme == "wss")
                {
                    var tls = new SslStream(stream);
                    stream = tls;
                    await tls.AuthenticateAsClientAsync(url.IdnHost).ConfigureAwait(false);
                }
                await Upgrade(stream, url, cancellation).ConfigureAwait(false);
                return WebSocket.CreateFromStream(stream, isServer: false, Subprotocol, NoKeepAlive);
            }
            catch
            {
                stream.Dispose();
                throw;
            }
        }

        /// <summary>
        /// Whether the system names an HTTP proxy for this URL that the runtime's own client would use. Mono's uses
        /// none.
        /// </summary>
        private static bool NeedsProxy(Uri url)
        {
            if (url.IsLoopback || RuntimeInformation.FrameworkDescription.StartsWith("Mono", StringComparison.Ordinal)) return false;
            Uri asHttp = new UriBuilder(url) { Scheme = url.Scheme == "wss" ? "https" : "http" }.Uri;
            IWebProxy? proxy = WebRequest.DefaultWebProxy;
            return proxy != null && !proxy.IsBypassed(asHttp) && proxy.GetProxy(asHttp) is Uri address && address != asHttp;
        }

        private static async Task<WebSocket> ConnectThroughProxy(Uri url, CancellationToken cancellation)
        {
            var socket = new ClientWebSocket();
            socket.Options.AddSubProtocol(Subprotocol);
            socket.Options.KeepAliveInterval = NoKeepAlive;
            // The socket disposes of itself if this fails.
            await socket.ConnectAsync(url, cancellation).ConfigureAwait(false);
            return socket;
        }

        /// <summary>The opening handshake (RFC 6455, section 4.1).</summary>
        private static async Task Upgrade(Stream stream, Uri url, CancellationToken cancellation)
        {
            var nonce = new byte[KeyBytes];
            RandomNumberGenerator.Fill(nonce);
            string key = Convert.ToBase64String(nonce);
            string host = url.HostNameType == UriHostNameType.IPv6 ? url.Host : url.IdnHost;
            string request = $"GET {url.PathAndQuery} HTTP/1.1\r\n"
                + $"Host: {host}{(url.IsDefaultPort ? "" : $":{url.Port}")}\r\n"
                + "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
                + $"Sec-WebSocket-Key: {key}\r\nSec-WebSocket-Protocol: {Subprotocol}\r\n\r\n";
            await stream.WriteAsync(Encoding.ASCII.GetBytes(request), cancellation).ConfigureAwait(false);

            string[] lines = (await ReadHead(stream, cancellation).ConfigureAwait(false)).Split("\r\n");
            string? Header(string name) => lines.Skip(1).Select(line => line.Split(':', 2))
                .FirstOrDefault(field => field.Length == 2 && field[0].Equals(name, StringComparison.OrdinalIgnoreCase))?[1].Trim();
            if (!lines[0].StartsWith("HTTP/1.1 101", StringComparison.Ordinal))
            {
                throw new IOException($"the server refused the WebSocket: {lines[0]}");
            }
            if (Header("Sec-WebSocket-Accept") != ExpectedAccept(key) || Header("Sec-WebSocket-Protocol") != Subprotocol)
            {
                throw new IOException($"the server did not accept a WebSocket with the subprotocol {Subprotocol}");
            }
        }

        /// <summary>Reads one byte at a time, since whatever follows the head belongs to the WebSocket.</summary>
        private static async Task<string> ReadHead(Stream stream, CancellationToken cancellation)
        {
            byte[] end = Encoding.ASCII.GetBytes("\r\n\r\n");
            var head = new byte[MaxResponseBytes];
            for (int length = 1; length <= head.Length; length++)
            {
                int count = await stream.ReadAsync(head.AsMemory(length - 1, 1), cancellation).ConfigureAwait(false);
                if (count == 0) throw new IOException("the server closed the connection before the WebSocket opened");
                if (head.AsSpan(0, length).EndsWith(end)) return Encoding.ASCII.GetString(head, 0, length);
            }
            throw new IOException("the server's answer has over 16 KiB of headers");
        }

        private static string ExpectedAccept(string key)
        {
#pragma warning disable CA5350 // The protocol prescribes SHA-1 here, and no secret rests on it.
            using var sha1 = SHA1.Create();
#pragma warning restore CA5350
            return Convert.ToBase64String(sha1.ComputeHash(Encoding.ASCII.GetBytes(key + AcceptSuffix)));
        }
    }
}
#endif
