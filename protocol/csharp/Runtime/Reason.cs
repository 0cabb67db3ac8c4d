#nullable enable

namespace Fangate
{
    /// <summary>Why something ended. The protocol page explains each. Codes from 1000 to 2999 are the game's own.</summary>
    public enum Reason
    {
#pragma warning disable CS1591 // The names are those of the protocol.
        None = 0,
        Normal = 1,
        ProtocolError = 2,
        UnsupportedVersion = 3,
        UnknownKey = 4,
        HandshakeFailed = 5,
        BadToken = 6,
        FrameTooLarge = 7,
        Kicked = 8,
        Replaced = 9,
        NameNotAllowed = 10,
        TooManyChannels = 11,
        Transferred = 12,
        TransferRefused = 13,
        ConnectionLost = 100,
        BadRecord = 101,
        HandshakeTimeout = 102,
        IdleTimeout = 103,
        TooSlow = 104,
        RateLimited = 105,
        TokenExpired = 106,
        GatewayFull = 107,
        TooManyConnections = 108,
        OutOfMemory = 109,
        GoingAway = 110,
        Restarting = 111,
        NameInUse = 112,
        LinkLost = 113,
        Stalled = 114,
        BackendAbsent = 115,
        TransferTimeout = 116,
        TransferInProgress = 117,
        SessionUnknown = 118,
        BadPosition = 119,
#pragma warning restore CS1591
    }

    /// <summary>What a reason's range says.</summary>
    public static class Reasons
    {
        /// <summary>Whether connecting again, later and with a fresh token, may succeed.</summary>
        public static bool ShouldRetry(this Reason reason) => (int)reason is (>= 100 and < 200) or (>= 2000 and < 3000);
    }
}
