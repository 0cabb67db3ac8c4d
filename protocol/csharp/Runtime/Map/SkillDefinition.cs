#nullable enable
using System.Linq;

namespace Fangate.Map
{
    /// <summary>What the client needs in each frame of one of the catalog's skills. Times are ticks.</summary>
    internal sealed class SkillDefinition
    {
        public SkillDefinition(JsonValue skill)
        {
            Cooldown = skill["cooldown"].Number;
            Ammo = (uint)skill["ammo"].Number;
            Times = skill["times"].Items.Select(time => time["at"].Number).ToArray();
            Reach = (float)skill["reach"].Number;
            DashMetres = (float)skill["dash"]["distance"].Number;
            DashTicks = skill["dash"]["ticks"].Number;
            IsDodge = HasDash || !skill["invulnerable"].IsNull;
            Interrupts = skill["interrupts"].IsTrue;
        }

        public double Cooldown { get; }
        public uint Ammo { get; }
        public double[] Times { get; }
        public float Reach { get; }
        /// <summary>The length of the dash, which is negative for a dash that goes backwards.</summary>
        public float DashMetres { get; }
        public double DashTicks { get; }
        public bool IsDodge { get; }
        public bool Interrupts { get; }

        public bool HasDash => DashTicks > 0;
        public double Length => Times.Length > 0 ? Times[Times.Length - 1] : 0;
    }
}
