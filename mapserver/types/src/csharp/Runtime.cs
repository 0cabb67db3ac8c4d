        private const int MaxDepth = 64;
        private static readonly global::System.Text.UTF8Encoding StrictUtf8 = new(false, true);
        [global::System.ThreadStatic] private static Writer? sharedWriter;
        [global::System.ThreadStatic] private static byte[]? sharedPayload;

        /// <summary>Queues a message for the rules.</summary>
        /// <exception cref="global::System.ArgumentException">A value is null, unknown, not finite or of the wrong length.</exception>
        public static global::Fangate.SendResult Send(this global::Fangate.Client client, CLIENT_MESSAGE message, string route = "world") =>
            client.Send(route, ClientKind, EncodeShared(message));

        /// <summary>Gives the message of the rules that an event holds. False for any other event.</summary>
        /// <exception cref="global::System.FormatException">The payload does not decode.</exception>
        public static bool TryRead(this in global::Fangate.ClientEvent next, out SERVER_MESSAGE message)
        {
            bool isTyped = next.Type == global::Fangate.ClientEventType.Message && next.Kind == ServerKind;
            message = isTyped ? Decode(next.Payload.Span) : default!;
            return isTyped;
        }

        /// <summary>Gives the payload of a message to the rules.</summary>
        /// <exception cref="global::System.ArgumentException">A value is null, unknown, not finite or of the wrong length.</exception>
        public static byte[] Encode(CLIENT_MESSAGE message) => EncodeShared(message).ToArray();

        /// <summary>Reads a payload from the rules.</summary>
        /// <exception cref="global::System.FormatException">It is no message of theirs.</exception>
        public static SERVER_MESSAGE Decode(global::System.ReadOnlySpan<byte> payload)
        {
            // Mono reads an array faster than a span, and some of its versions cannot index a read-only one.
            if (sharedPayload == null || sharedPayload.Length < payload.Length) sharedPayload = new byte[2 * payload.Length];
            payload.CopyTo(sharedPayload);
            var reader = new Reader(sharedPayload, payload.Length);
            var message = ReadMessage(ref reader);
            reader.Close(0);
            return message;
        }

        /// <summary>The thread's next call overwrites the bytes.</summary>
        private static global::System.ReadOnlySpan<byte> EncodeShared(CLIENT_MESSAGE message)
        {
            Writer writer = sharedWriter ??= new Writer();
            writer.Clear();
            WriteMessage(writer, message);
            return writer.Written;
        }

        /// <summary>Marks the constructors that a reader calls, which allocate no default values.</summary>
        internal struct Decoded { }

        private struct Reader
        {
            private readonly byte[] bytes;
            private int at;
            /// <summary>Where the innermost container ends.</summary>
            private int end;
            private int depth;

            public Reader(byte[] payload, int length)
            {
                bytes = payload;
                at = 0;
                end = length;
                depth = 0;
            }

            public bool HasMore => at < end;

            private static global::System.FormatException Fault(string fault) => new("the message has " + fault);

            /// <summary>Passes over some bytes, and gives their start.</summary>
            private int Take(ulong count)
            {
                if (count > (ulong)(end - at)) throw Fault("a value that is cut short");
                at += (int)count;
                return at - (int)count;
            }

            public byte Byte() => at < end ? bytes[at++] : throw Fault("a value that is cut short");

            public bool Bool() => Byte() switch { 0 => false, 1 => true, _ => throw Fault("a boolean that is neither 0 nor 1") };

            public ulong Varint()
            {
                ulong value = 0;
                for (int shift = 0; ; shift += 7)
                {
                    byte next = Byte();
                    if (shift == 63 && next > 1) throw Fault("a number of over 64 bits");
                    value |= (ulong)(next & 0x7f) << shift;
                    if (next < 0x80) return value;
                }
            }

            public ulong Unsigned(ulong max)
            {
                ulong value = Varint();
                return value <= max ? value : throw Fault("a number that does not fit its type");
            }

            public long Signed(ulong max)
            {
                ulong zigzag = Unsigned(max * 2 + 1);
                return (long)(zigzag >> 1) ^ -(long)(zigzag & 1);
            }

            private long Fixed(int count)
            {
                int start = Take((ulong)count);
                long value = 0;
                for (int index = 0; index < count; index++) value |= (long)bytes[start + index] << (8 * index);
                return value;
            }

            public float Float() => global::System.BitConverter.Int32BitsToSingle(unchecked((int)Fixed(4)));

            public double Double() => global::System.BitConverter.Int64BitsToDouble(Fixed(8));

            public byte[] Bytes()
            {
                int start = Take(Varint());
                return new global::System.ReadOnlySpan<byte>(bytes, start, at - start).ToArray();
            }

            public global::System.ValueTuple Unit()
            {
                Take(Varint());
                return default;
            }

            public string Text()
            {
                int start = Take(Varint());
                try
                {
                    return StrictUtf8.GetString(bytes, start, at - start);
                }
                catch (global::System.ArgumentException)
                {
                    throw Fault("text that is not UTF-8");
                }
            }

            /// <summary>Enters a container, and gives what <see cref="Close"/> needs.</summary>
            public int Open()
            {
                if (depth++ == MaxDepth) throw Fault("values that are nested too deeply");
                int outerEnd = end;
                int start = Take(Varint());
                end = at;
                at = start;
                return outerEnd;
            }

            public void Close(int outerEnd)
            {
                if (at < end) throw Fault("bytes after the end of a value");
                end = outerEnd;
                depth--;
            }

            public int Tag()
            {
                int start = Take(3);
                return bytes[start] | bytes[start + 1] << 8 | bytes[start + 2] << 16;
            }

            public void Skip(int tag)
            {
                switch (tag & 7)
                {
                    case 0: Take(1); break;
                    case 1: Varint(); break;
                    case 2: Take(4); break;
                    case 3: Take(8); break;
                    case 4: Take(Varint()); break;
                    default: throw Fault("a value of no known form");
                }
            }
        }

        private sealed class Writer
        {
            private byte[] bytes = new byte[256];
            private int length;
            private int depth;

            public global::System.ReadOnlySpan<byte> Written => new(bytes, 0, length);

            public static global::System.ArgumentException Fault(string place, string wanted) => new(place + " must be " + wanted);

            public void Clear() => length = depth = 0;

            private void Reserve(int count)
            {
                if (length + count > bytes.Length) global::System.Array.Resize(ref bytes, 2 * (length + count));
            }

            private void Fixed(long value, int count)
            {
                Reserve(count);
                for (int index = 0; index < count; index++) bytes[length++] = unchecked((byte)(value >> (8 * index)));
            }

            public void Byte(byte value)
            {
                Reserve(1);
                bytes[length++] = value;
            }

            public void Tag(int tag) => Fixed(tag, 3);

            public void Unsigned(ulong value)
            {
                for (; value >= 0x80; value >>= 7) Byte((byte)(value & 0x7f | 0x80));
                Byte((byte)value);
            }

            public void Signed(long value) => Unsigned(unchecked((ulong)((value << 1) ^ (value >> 63))));

            public void Float(float value, string place) =>
                Fixed(float.IsFinite(value) ? global::System.BitConverter.SingleToInt32Bits(value) : throw Fault(place, "finite"), 4);

            public void Double(double value, string place) =>
                Fixed(double.IsFinite(value) ? global::System.BitConverter.DoubleToInt64Bits(value) : throw Fault(place, "finite"), 8);

            /// <summary>A count of -1 allows any length.</summary>
            public void Bytes(byte[] value, int count, string place)
            {
                if (value == null) throw Fault(place, "set");
                if (count >= 0 && value.Length != count) throw Fault(place, count + " bytes");
                Unsigned((ulong)value.Length);
                Reserve(value.Length);
                value.CopyTo(bytes, length);
                length += value.Length;
            }

            public void Text(string value, string place)
            {
                if (value == null) throw Fault(place, "set");
                Byte(0);
                int start = length;
                Reserve(3 * value.Length);
                length += global::System.Text.Encoding.UTF8.GetBytes(value, 0, value.Length, bytes, start);
                FillInLength(start);
            }

            /// <summary>Starts a container, and gives what <see cref="Close"/> needs.</summary>
            public int Open()
            {
                if (depth++ == MaxDepth) throw Fault("a message", "at most " + MaxDepth + " levels deep");
                Byte(0);
                return length;
            }

            public void Close(int start)
            {
                depth--;
                FillInLength(start);
            }

            /// <summary>Puts the length of all from <paramref name="start"/> on in the byte before it, and makes room if it needs more.</summary>
            private void FillInLength(int start)
            {
                int count = length - start;
                if (count < 0x80)
                {
                    bytes[start - 1] = (byte)count;
                    return;
                }
                int added = 0;
                for (int rest = count >> 7; rest > 0; rest >>= 7) added++;
                Reserve(added);
                global::System.Buffer.BlockCopy(bytes, start, bytes, start + added, count);
                length = start - 1;
                Unsigned((ulong)count);
                length += count;
            }
        }
