// The signatures of Unity's that the sample uses.
namespace UnityEngine
{
    public class MonoBehaviour { public static void Destroy(object target) { } }
    public sealed class Motion { }
    public struct Vector3 { public Vector3(float x, float y, float z) { } }
    public enum PrimitiveType { Capsule }
    public sealed class Transform { public Vector3 position; }
    public sealed class GameObject { public Transform transform; public static GameObject CreatePrimitive(PrimitiveType type) => null; }
    public static class Time { public static double realtimeSinceStartupAsDouble => 0; public static float deltaTime => 0; }
#if !ENABLE_INPUT_SYSTEM
    public static class Input { public static float GetAxisRaw(string axis) => 0; }
#endif
    public static class Debug { public static void Log(object message) { } }
    public static class Mathf { public static float Atan2(float y, float x) => 0; public static float Cos(float f) => 0; public static float Sin(float f) => 0; }
}
#if ENABLE_INPUT_SYSTEM
namespace UnityEngine.InputSystem
{
    public sealed class KeyControl { public float ReadValue() => 0; }
    public sealed class Keyboard { public static Keyboard current => null; public KeyControl leftArrowKey, rightArrowKey, upArrowKey, downArrowKey; }
}
#endif
