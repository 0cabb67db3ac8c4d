#if !(UNITY_WEBGL && !UNITY_EDITOR)
#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Tasks;

namespace Fangate.WebSockets
{
    /// <summary>Opens a TCP connection to a name, racing its addresses as RFC 8305 describes.</summary>
    internal static class TcpDialer
    {
        /// <summary>How long an address is given before the next one joins the race (RFC 8305, section 5).</summary>
        private const int HeadStartMs = 250;
        /// <summary>The most addresses of one name that are tried, which bounds the sockets of a race.</summary>
        private const int MaxAddresses = 32;

        /// <summary>
        /// Returns a socket with Nagle's algorithm off. Cancelling closes every socket that is still connecting.
        /// </summary>
        public static async Task<Socket> Connect(string host, int port, CancellationToken cancellation)
        {
            IPAddress[] addresses = await Dns.GetHostAddressesAsync(host).ConfigureAwait(false);
            return await Race(AlternateFamilies(addresses), port, cancellation).ConfigureAwait(false);
        }

        /// <summary>Starts each address when the one before has had its head start, or any has failed.</summary>
        public static async Task<Socket> Race(Queue<IPAddress> waiting, int port, CancellationToken cancellation)
        {
            using var race = CancellationTokenSource.CreateLinkedTokenSource(cancellation);
            var attempts = new List<Task<Socket>>();
            Exception failure = new SocketException((int)SocketError.HostNotFound);
            try
            {
                while (waiting.Count > 0 || attempts.Count > 0)
                {
                    cancellation.ThrowIfCancellationRequested();
                    if (waiting.Count > 0) attempts.Add(Attempt(waiting.Dequeue(), port, race.Token));
                    Task headStart = Task.Delay(waiting.Count > 0 ? HeadStartMs : Timeout.Infinite, race.Token);
                    Task first = await Task.WhenAny(attempts.Append(headStart)).ConfigureAwait(false);
                    if (first is not Task<Socket> attempt) continue;
                    attempts.Remove(attempt);
                    if (attempt.IsCompletedSuccessfully) return attempt.Result;
                    failure = attempt.Exception?.GetBaseException() ?? failure;
                }
                throw failure;
            }
            finally
            {
                race.Cancel();
                foreach (Task<Socket> loser in attempts) _ = Discard(loser);
            }
        }

        /// <summary>Takes from IPv6 and IPv4 in turn, in the system's order within each (RFC 8305, section 4).</summary>
        private static Queue<IPAddress> AlternateFamilies(IPAddress[] addresses) => new(
            addresses.GroupBy(address => address.AddressFamily)
                .SelectMany(family => family.Select((address, rank) => (Address: address, Rank: rank)))
                .OrderBy(it => it.Rank)
                .Select(it => it.Address)
                .Take(MaxAddresses));

        private static async Task<Socket> Attempt(IPAddress address, int port, CancellationToken cancellation)
        {
            var socket = new Socket(address.AddressFamily, SocketType.Stream, ProtocolType.Tcp);
            try
            {
                socket.NoDelay = true;
                // In netstandard2.1 the only way to stop a dial is to close its socket.
                using CancellationTokenRegistration closing = cancellation.Register(socket.Dispose);
                await socket.ConnectAsync(address, port).ConfigureAwait(false);
                return socket;
            }
            catch
            {
                socket.Dispose();
                throw;
            }
        }

        /// <summary>Closes the socket of an attempt that connected just as it lost.</summary>
        private static async Task Discard(Task<Socket> loser)
        {
            try
            {
                (await loser.ConfigureAwait(false)).Dispose();
            }
            catch (Exception)
            {
                // An attempt that fails has closed its own socket.
            }
        }
    }
}
#endif
