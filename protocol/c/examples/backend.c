// A chat backend: every line goes to everybody in the room. It runs until it is interrupted.
//
//   FANGATE_LINK_KEY=$(cat keys/link.key) ./backend 127.0.0.1:7401

#include <fangate.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static volatile sig_atomic_t stopping;

static void stop(int signal_number) { stopping = signal_number; }

static void handle(const FangateBackendEvent *event, FangateBatch *batch) {
  const FangateChannel room = {.name = "room"};
  switch (event->type) {
  case FANGATE_BACKEND_EVENT_TYPE_ATTACHED:
    fangate_batch_join(batch, room, &event->handle, 1);
    break;
  case FANGATE_BACKEND_EVENT_TYPE_MESSAGE: {
    const FangateMessage line = {
        .kind = event->kind, .payload = event->payload.data, .payload_len = event->payload.len};
    fangate_batch_publish(batch, room, NULL, &line);
    break;
  }
  case FANGATE_BACKEND_EVENT_TYPE_LINK_UP:
    fprintf(stderr, "linked to %s\n", event->address.data);
    break;
  case FANGATE_BACKEND_EVENT_TYPE_LINK_DOWN:
    fprintf(stderr, "no link to %s: %s\n", event->address.data, event->reason_name.data);
    break;
  default:
    break;
  }
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: FANGATE_LINK_KEY=... %s HOST:PORT\n", argv[0]);
    return 2;
  }
  const FangateBackendOptions options = {.size = sizeof options,
                                         .name = "chat",
                                         .gateways = argv[1],
                                         .link_key = getenv("FANGATE_LINK_KEY")};
  FangateBackend *backend;
  if (fangate_backend_start(&options, &backend) != FANGATE_STATUS_OK) {
    fprintf(stderr, "%s\n", fangate_last_error());
    return 1;
  }
  signal(SIGINT, stop);
  signal(SIGTERM, stop);

  FangateBatch *batch = fangate_batch_new();
  while (!stopping) {
    // Wait for one event, take those that came with it, and answer them all in one flush.
    const FangateBackendEvent *event;
    for (int taken = 0; taken < 1000 && (event = fangate_backend_poll(backend, taken ? 0 : 100)); taken++) {
      handle(event, batch);
    }
    if (fangate_backend_flush(backend, batch) != FANGATE_STATUS_OK) {
      fprintf(stderr, "%s\n", fangate_last_error());
    }
  }
  fangate_batch_free(batch);
  return fangate_backend_close(backend, 5000) != FANGATE_STATUS_OK;
}
