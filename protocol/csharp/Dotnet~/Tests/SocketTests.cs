#nullable enable
using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Runtime.InteropServices;
using System.Threading;
using Fangate.WebSockets;
using static Fangate.Tests.Program;

namespace Fangate.Tests
{
    /// <summary>The TCP sockets beneath a WebSocket, as Linux sees them.</summary>
    internal static class SocketTests
    {
        private const string SynSent = "02";
        private const int TcpLevel = 6;
        private const int TcpNoDelay = 1;
        private const int MaxDescriptor = 1024;

        public static void Run()
        {
            NaglesAlgorithmIsOff();
            AnAbandonedDialIsClosed();
            AnAddressThatSwallowsPacketsDoesNotHideTheNext();
            Console.WriteLine("ok: the sockets");
        }

        private static void NaglesAlgorithmIsOff()
        {
            using Socket listener = Listen(IPAddress.Loopback, port: 0, backlog: 1);
            using var dialled = new ManagedSocket($"ws://127.0.0.1:{Port(listener)}");
            using Socket accepted = listener.Accept();
            accepted.Receive(new byte[1]);
            int descriptor = Enumerable.Range(0, MaxDescriptor).First(it => PeerPort(it) == Port(listener));
            int length = sizeof(int);
            Check(getsockopt(descriptor, TcpLevel, TcpNoDelay, out int isOn, ref length) == 0 && isOn != 0, "TCP_NODELAY is set");
        }

        private static void AnAbandonedDialIsClosed()
        {
            using Socket listener = Listen(IPAddress.Loopback, port: 0, backlog: 0);
            using Socket queued = FillQueue(listener);
            using var dialled = new ManagedSocket($"ws://127.0.0.1:{Port(listener)}");
            Await("it dials", () => IsDialling(Port(listener)));
            dialled.Abandon();
            Await("the dial is closed", () => !IsDialling(Port(listener)));
        }

        private static void AnAddressThatSwallowsPacketsDoesNotHideTheNext()
        {
            IPAddress[] addresses = { IPAddress.Parse("127.0.0.2"), IPAddress.Loopback };
            using Socket answering = Listen(addresses[1], port: 0, backlog: 1);
            using Socket swallowing = Listen(addresses[0], Port(answering), backlog: 0);
            using Socket queued = FillQueue(swallowing);
            using Socket winner = TcpDialer.Race(new Queue<IPAddress>(addresses), Port(answering), CancellationToken.None).Result;
            Check(winner.RemoteEndPoint.Equals(answering.LocalEndPoint), "the second address wins");
            Await("the first dial is closed", () => !IsDialling(Port(answering)));
        }

        private static Socket Listen(IPAddress address, int port, int backlog)
        {
            var listener = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
            listener.Bind(new IPEndPoint(address, port));
            listener.Listen(backlog);
            return listener;
        }

        /// <summary>Linux drops the openings that find a listener's queue full.</summary>
        private static Socket FillQueue(Socket listener)
        {
            var socket = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
            socket.Connect(listener.LocalEndPoint);
            return socket;
        }

        private static int Port(Socket socket) => ((IPEndPoint)socket.LocalEndPoint).Port;

        private static bool IsDialling(int port) =>
            Directory.GetFiles("/proc/net", "tcp*").SelectMany(File.ReadLines)
                .Select(line => line.Split(' ', StringSplitOptions.RemoveEmptyEntries))
                .Any(row => row[3] == SynSent && row[2].EndsWith(":" + port.ToString("X4", CultureInfo.InvariantCulture), StringComparison.Ordinal));

        /// <summary>It is 0 for a descriptor that is no connected socket.</summary>
        private static int PeerPort(int descriptor)
        {
            var address = new byte[128];
            int length = address.Length;
            return getpeername(descriptor, address, ref length) == 0 ? address[2] << 8 | address[3] : 0;
        }

        private static void Await(string claim, Func<bool> holds)
        {
            for (int looks = 0; !holds(); looks++)
            {
                Check(looks < 300, claim);
                Thread.Sleep(50);
            }
        }

        [DllImport("libc")] private static extern int getpeername(int socket, byte[] address, ref int length);
        [DllImport("libc")] private static extern int getsockopt(int socket, int level, int name, out int value, ref int length);
    }
}
