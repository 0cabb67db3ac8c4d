#nullable enable
using System;
using System.Collections.Generic;
using System.Net;
using System.Net.Sockets;
using System.Threading;

namespace Fangate.Tests
{
    /// <summary>Passes TCP connections on to a port of the loopback, and can cut them without a word to either end.</summary>
    internal sealed class Relay
    {
        private readonly TcpListener listener = new(IPAddress.Loopback, 0);
        /// <summary>A socket that nothing holds would be closed by the collector.</summary>
        private readonly List<TcpClient> sockets = new();
        private volatile int cuts;

        public Relay(int target)
        {
            listener.Start();
            InBackground(() =>
            {
                while (true)
                {
                    TcpClient near = listener.AcceptTcpClient();
                    var far = new TcpClient("127.0.0.1", target);
                    sockets.AddRange(new[] { near, far });
                    InBackground(() => Copy(near, far));
                    InBackground(() => Copy(far, near));
                }
            });
        }

        public int Port => ((IPEndPoint)listener.LocalEndpoint).Port;

        public void Cut() => cuts += 1;

        private static void InBackground(Action work) => new Thread(() => work()) { IsBackground = true }.Start();

        private void Copy(TcpClient from, TcpClient to)
        {
            int cutsAtStart = cuts;
            var buffer = new byte[4096];
            try
            {
                for (int count; (count = from.Client.Receive(buffer)) > 0;)
                {
                    if (cuts == cutsAtStart) to.Client.Send(buffer, count, SocketFlags.None);
                }
                if (cuts == cutsAtStart) to.Client.Shutdown(SocketShutdown.Send);
            }
            catch (SocketException)
            {
                // One end has gone, which ends the relaying.
            }
        }
    }
}
