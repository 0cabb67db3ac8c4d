#nullable enable
using System;
using System.Collections.Generic;
using System.Globalization;
using System.Text.RegularExpressions;

namespace Fangate.Map
{
    /// <summary>
    /// A part of the catalog. netstandard2.1 has no JSON reader that works without reflection. What is absent or of another
    /// type reads as null, 0 or empty, so that <c>catalog["view"]["range"].Number</c> never throws.
    /// </summary>
    public sealed class JsonValue
    {
        private const int MaxDepth = 32;
        private static readonly JsonValue Null = new(null);
        private static readonly Regex Token = new(@"\G\s*(""(?>[^""\\]+|\\.)*""|[\w.+-]+|\S)");

        private readonly object? value;

        private JsonValue(object? value)
        {
            this.value = value;
        }

        /// <summary>Whether the value is null or absent.</summary>
        public bool IsNull => value == null;
        /// <summary>Whether the value is true.</summary>
        public bool IsTrue => value is true;
        /// <summary>The value as a number, or 0 if it is not one.</summary>
        public double Number => value is double number ? number : 0;
        /// <summary>The value as a string, or empty if it is not one.</summary>
        public string Text => value as string ?? "";
        /// <summary>An array's items.</summary>
        public IReadOnlyList<JsonValue> Items => value as IReadOnlyList<JsonValue> ?? Array.Empty<JsonValue>();

        /// <summary>An array's item.</summary>
        public JsonValue this[int index] => index >= 0 && index < Items.Count ? Items[index] : Null;

        /// <summary>An object's member.</summary>
        public JsonValue this[string key] =>
            value is Dictionary<string, JsonValue> members && members.TryGetValue(key, out JsonValue? member) ? member : Null;

        /// <summary>The index of an array's first item with this <c>name</c>, or -1.</summary>
        public int IndexOf(string name)
        {
            for (int index = 0; index < Items.Count; index++)
            {
                if (Items[index]["name"].Text == name) return index;
            }
            return -1;
        }

        /// <summary>Returns null for text that is not JSON.</summary>
        internal static JsonValue? Parse(string text)
        {
            var tokens = new Queue<string>();
            for (Match match = Token.Match(text); match.Success; match = match.NextMatch()) tokens.Enqueue(match.Groups[1].Value);
            try
            {
                JsonValue parsed = Read(tokens, 0);
                return tokens.Count == 0 ? parsed : null;
            }
            catch (Exception error) when (error is FormatException or OverflowException or ArgumentException or InvalidOperationException)
            {
                return null;
            }
        }

        private static JsonValue Read(Queue<string> tokens, int depth)
        {
            if (depth > MaxDepth) throw new FormatException("too deep");
            string token = tokens.Dequeue();
            switch (token)
            {
                case "[":
                    var items = new List<JsonValue>();
                    while (HasMore(tokens, "]", items.Count)) items.Add(Read(tokens, depth + 1));
                    return new JsonValue(items);
                case "{":
                    var members = new Dictionary<string, JsonValue>();
                    while (HasMore(tokens, "}", members.Count))
                    {
                        string key = Unquote(tokens.Dequeue());
                        if (tokens.Dequeue() != ":") throw new FormatException("no colon");
                        members[key] = Read(tokens, depth + 1);
                    }
                    return new JsonValue(members);
                case "null":
                    return Null;
                case "true":
                case "false":
                    return new JsonValue(token == "true");
                default:
                    return token[0] == '"' ? new JsonValue(Unquote(token)) : new JsonValue(double.Parse(token, CultureInfo.InvariantCulture));
            }
        }

        private static bool HasMore(Queue<string> tokens, string end, int count)
        {
            if (count == 0 && tokens.Peek() != end) return true;
            string token = tokens.Dequeue();
            if (token != end && token != ",") throw new FormatException("no comma");
            return token == ",";
        }

        /// <summary>JSON's escapes are among those of a regular expression.</summary>
        private static string Unquote(string token) => Regex.Unescape(token.Substring(1, token.Length - 2));
    }
}
