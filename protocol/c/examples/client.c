// A chat client: it says one line, and prints what the room says until it has heard COUNT lines.
//
//   FANGATE_TOKEN=$(fangate token --config keys/gateway.toml --user ann)
//   export FANGATE_TOKEN
//   ./client 127.0.0.1:7400 "$(cat keys/gateway.pub)" hello 1

#include <fangate.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KIND_LINE = 1 };

// Other players wrote these bytes, so none may reach the terminal as a control code.
static void print_line(FangateBytes line) {
  for (size_t i = 0; i < line.len; i++) {
    putchar(line.data[i] >= ' ' && line.data[i] <= '~' ? line.data[i] : '?');
  }
  putchar('\n');
  fflush(stdout);
}

static bool chat(FangateClient *client, const char *line, long count) {
  bool said = false;
  while (count > 0) {
    // A game passes 0 here, takes events until there are none, and then draws its frame.
    const FangateClientEvent *event = fangate_client_poll(client, 16);
    if (event && event->type == FANGATE_CLIENT_EVENT_TYPE_MESSAGE) {
      print_line(event->payload);
      count--;
    } else if (event && event->type == FANGATE_CLIENT_EVENT_TYPE_CLOSED) {
      fprintf(stderr, "closed: %s\n", event->reason_name.data);
      return false;
    }
    if (!said) {
      FangateStatus status = fangate_client_send(client, "chat", KIND_LINE, line, strlen(line));
      said = status == FANGATE_STATUS_OK;
      if (!said && status != FANGATE_STATUS_NOT_CONNECTED && status != FANGATE_STATUS_ROUTE_DOWN) {
        fprintf(stderr, "%s\n", fangate_last_error());
        return false;
      }
    }
  }
  return true;
}

int main(int argc, char **argv) {
  if (argc != 5) {
    fprintf(stderr, "usage: FANGATE_TOKEN=... %s HOST:PORT PUBLIC_KEY LINE COUNT\n", argv[0]);
    return 2;
  }
  const FangateClientOptions options = {.size = sizeof options,
                                        .gateways = argv[1],
                                        .public_key = argv[2],
                                        .token = getenv("FANGATE_TOKEN")};
  FangateClient *client;
  if (fangate_client_start(&options, &client) != FANGATE_STATUS_OK) {
    fprintf(stderr, "%s\n", fangate_last_error());
    return 1;
  }
  bool heard = chat(client, argv[3], strtol(argv[4], NULL, 10));
  fangate_client_close(client, 5000);
  return !heard;
}
