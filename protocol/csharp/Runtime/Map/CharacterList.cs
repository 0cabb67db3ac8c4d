#nullable enable
using System;
using System.Collections.Generic;

namespace Fangate.Map
{
    /// <summary>Why a request on the selection screen had no effect.</summary>
    public enum SelectionRefusal
    {
        /// <summary>The game's rules refused the request. Any number that is not listed here means the same.</summary>
        Other = 0,
        /// <summary>The name is empty or too long, starts or ends with a space, or has a control character.</summary>
        BadName = 1,
        /// <summary>Another character has that name.</summary>
        NameTaken = 2,
        /// <summary>The user has as many characters as it may.</summary>
        TooMany = 3,
        /// <summary>The user has no character with that id.</summary>
        NoSuchCharacter = 4,
        /// <summary>The character is still in the world.</summary>
        InPlay = 5,
        /// <summary>The same request may succeed later.</summary>
        TryLater = 6,
    }

    /// <summary>One of a user's characters.</summary>
    public sealed class CharacterSummary
    {
        internal CharacterSummary(ref FieldReader fields)
        {
            Id = fields.Text();
            Name = fields.Text();
            Class = fields.Text();
            Map = fields.Text();
            Preview = fields.Bytes().ToArray();
        }

        /// <summary>
        /// The id by which requests name the character. It stays the same when the character is renamed.
        /// </summary>
        public string Id { get; }
        /// <summary>The name that players see. Show it as text, never as markup.</summary>
        public string Name { get; }
        /// <summary>The character's class. Empty if its map has no classes.</summary>
        public string Class { get; }
        /// <summary>The map that the character is on.</summary>
        public string Map { get; }
        /// <summary>The preview that the game's rules have set for the character, in their own format.</summary>
        public ReadOnlyMemory<byte> Preview { get; }
    }

    /// <summary>The selection screen. Each list is a new object, so it may be kept.</summary>
    public sealed class CharacterList
    {
        private readonly List<string> classes = new();
        private readonly List<CharacterSummary> characters = new();

        internal CharacterList(ref FieldReader fields)
        {
            Limit = (int)fields.Varint();
            for (long left = fields.Varint(); left > 0 && !fields.HasFailed; left--) classes.Add(fields.Text());
            for (long left = fields.Varint(); left > 0 && !fields.HasFailed; left--) characters.Add(new CharacterSummary(ref fields));
        }

        /// <summary>How many characters a user may have.</summary>
        public int Limit { get; }
        /// <summary>The classes that this map offers a new character.</summary>
        public IReadOnlyList<string> Classes => classes;
        /// <summary>The user's characters, in the order of their names.</summary>
        public IReadOnlyList<CharacterSummary> Characters => characters;
    }
}
