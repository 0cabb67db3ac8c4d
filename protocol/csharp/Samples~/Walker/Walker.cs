using System.Collections.Generic;
using System.Threading.Tasks;
using Fangate;
using Fangate.Map;
using UnityEngine;
#if ENABLE_INPUT_SYSTEM
using UnityEngine.InputSystem;
#endif

/// <summary>Put it on an empty object, and paste a token from <c>fangate token</c>. The arrow keys walk.</summary>
public sealed class Walker : MonoBehaviour
{
    public string Gateway = "ws://127.0.0.1:7443";
    public string Token = "";

    private readonly Dictionary<uint, GameObject> bodies = new();
    private Client client;
    private MapClient map;

    private void Start()
    {
        // A real game asks its login service here.
        client = new Client(new ClientOptions { Gateways = new[] { Gateway }, GetToken = () => Task.FromResult(Token) });
        // An object for each creature suits only ghosts. Draw a crowd from map.Background, by instancing.
        map = new MapClient(client) { WantsBackground = false };
        map.Spawned += ghost => bodies[ghost.Id] = GameObject.CreatePrimitive(PrimitiveType.Capsule);
        map.Despawned += ghost =>
        {
            Destroy(bodies[ghost.Id]);
            bodies.Remove(ghost.Id);
        };
    }

    private void Update()
    {
        double now = Time.realtimeSinceStartupAsDouble;
        while (client.Poll(out ClientEvent next))
        {
            if (next.Type != ClientEventType.Message) Debug.Log($"{next.Type} {next.Reason}");
            map.Handle(next, now);
        }
        ReadKeysAndWalk();
        map.Update(now);
        foreach (Ghost ghost in map.Ghosts)
        {
            // Unity's y points up, and the map's z does. A capsule's middle is 1 m above its feet.
            System.Numerics.Vector3 at = ghost.Motion.Position;
            bodies[ghost.Id].transform.position = new Vector3(at.X, at.Z + 1, at.Y);
        }
    }

    // Where a project has only the Input System package, as new ones have, each call of the class Input throws.
    private void ReadKeysAndWalk()
    {
#if ENABLE_INPUT_SYSTEM
        Keyboard keys = Keyboard.current;
        if (keys == null) Walk(0, 0);
        else Walk(keys.rightArrowKey.ReadValue() - keys.leftArrowKey.ReadValue(), keys.upArrowKey.ReadValue() - keys.downArrowKey.ReadValue());
#else
        Walk(Input.GetAxisRaw("Horizontal"), Input.GetAxisRaw("Vertical"));
#endif
    }

    private void Walk(float east, float north)
    {
        Fangate.Map.Motion motion = map.Motion;
        motion.Speed = east == 0 && north == 0 ? 0 : map.SpeedLimit;
        if (motion.Speed > 0) motion.Heading = Mathf.Atan2(north, east);
        motion.Facing = motion.Heading;
        var way = new System.Numerics.Vector3(Mathf.Cos(motion.Heading), Mathf.Sin(motion.Heading), 0);
        motion.Position += way * motion.Speed * Time.deltaTime;
        map.Motion = motion;
    }

    // Without this the connection outlives play mode in the editor.
    private void OnDestroy() => client.Dispose();
}
