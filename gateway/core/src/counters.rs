//! Everything that the gateway counts, in one table. Each node counts for itself.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use fangate_histogram::Histogram;
use fangate_wire::Reason;

macro_rules! counters {
    ($($variant:ident $name:literal $help:literal)*) => {
        /// A metric. Those whose names end in `_total` only grow; the others are gauges.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Counter {
            $(#[doc = $help] $variant,)*
        }

        impl Counter {
            /// Every metric, with its name and its help text.
            pub const TABLE: &[(Self, &str, &str)] = &[$((Self::$variant, $name, $help)),*];
        }
    };
}

counters! {
    Clients "fangate_clients" "Clients that are logged in."
    AwayClients "fangate_away_clients" "Clients that are logged in and away."
    LaggingClients "fangate_lagging_clients" "Clients that are behind, among those of backends that ask to be told."
    Handshakes "fangate_handshakes" "Connections that have not finished logging in."
    Links "fangate_links" "Backends that are linked."
    Memberships "fangate_memberships" "Channel memberships."
    Watches "fangate_watches" "Watches and lists of named channels' members that backends have open."
    LastValueBytes "fangate_last_value_bytes" "Bytes of last values, of the 32 MiB that are allowed."
    ClientQueueBytes "fangate_client_queue_bytes" "Bytes held for single clients, which memory_budget bounds."
    BatchBytes "fangate_batch_bytes" "Bytes of shared batches that workers refer to."
    LinkQueueBytes "fangate_link_queue_bytes" "Bytes waiting to be sent to backends."
    NatsDown "fangate_nats_down" "1 while nats_url is set and NATS or its buckets cannot be used."
    ClusterGateways "fangate_cluster_gateways" "Gateways that are announced in NATS, as last heard."
    RecordBacklog "fangate_user_record_backlog" "Users whose record in NATS waits to be read or written."
    Logins "fangate_logins_total" "Logins."
    Resumes "fangate_resumes_total" "Sessions that went on over a new connection."
    RefusedResumes "fangate_refused_resumes_total" "Resumes of sessions that had ended, or could not be whole."
    DatagramsSent "fangate_lane_sent_datagrams_total" "Datagrams sent to clients."
    XdpDatagrams "fangate_lane_xdp_datagrams_total" "Those of them that went through AF_XDP."
    DatagramsReceived "fangate_lane_received_datagrams_total" "Authentic datagrams from clients."
    DatagramsIgnored "fangate_lane_ignored_datagrams_total" "Datagrams that were forged, replayed, cut short or for no session."
    DatagramsLost "fangate_lane_lost_datagrams_total" "Datagrams with messages that did not reach their clients."
    LaneRepairs "fangate_lane_repairs_total" "Datagrams that carried messages a further time."
    LaneFailures "fangate_lane_failures_total" "Times that a lane stopped working, and its connection took over."
    LaneFallbacks "fangate_lane_congestion_fallbacks_total" "Times that a lane left its stream to the connection, because the path was congested or either end overloaded."
    LaneSuspensions "fangate_lane_repeat_suspensions_total" "Times that a lane suspended its repeats, because they caused loss or met a queue."
    LaneLostSizeProbes "fangate_lane_lost_size_probes_total" "Probes for a longer datagram size that did not reach their clients."
    LaneMoves "fangate_lane_moves_total" "Times that a lane followed its client to a new address."
    AcceptErrors "fangate_accept_errors_total" "Failures to accept, as when descriptors run out."
    Commands "fangate_commands_total" "Commands from backends."
    BackendMessages "fangate_backend_messages_total" "Sends, multicasts and publishes from backends."
    DeadHandles "fangate_dead_handles_total" "Handles in commands that named no attachment."
    RefusedJoins "fangate_refused_joins_total" "Joins that would have put a client in another user's channel."
    UnkeptValues "fangate_unkept_values_total" "Last values that found no room."
    Deliveries "fangate_deliveries_total" "Messages queued for clients."
    Sends "fangate_sends_total" "Sends to clients."
    ClientBytesSent "fangate_client_sent_bytes_total" "Bytes sent to clients."
    ClientMessages "fangate_client_messages_total" "Messages from clients."
    LinkBytesReceived "fangate_link_received_bytes_total" "Bytes received from backends."
    Shed "fangate_shed_frames_total" "Droppable messages shed from backlogs."
    Superseded "fangate_superseded_frames_total" "Latest messages replaced in backlogs."
    Unrouted "fangate_unrouted_messages_total" "Client messages dropped because their route was down when they were written or arrived."
    LagReports "fangate_lag_reports_total" "Times that a backend was told that a client is behind."
    ClientPauses "fangate_client_pauses_total" "Times that a full route backlog paused a client."
    LinkPauses "fangate_link_pauses_total" "Times that a full inbox paused a link."
    Stalls "fangate_stalled_routes_total" "Routes taken down because their backend did not read."
    Reattaches "fangate_reattaches_total" "Routes that came back up."
    RouteFallbacks "fangate_route_fallbacks_total" "Routes that returned to their token's address because their backend stayed absent."
    Transfers "fangate_transfers_total" "Transfers committed."
    FailedTransfers "fangate_failed_transfers_total" "Transfers that did not happen."
    NatsOutages "fangate_nats_outages_total" "Times that NATS could no longer be used."
    NatsCommands "fangate_nats_commands_total" "Commands from subjects that were carried out."
    RefusedNatsCommands "fangate_nats_refused_commands_total" "Commands from subjects that were malformed or too large."
    DroppedNatsCommands "fangate_nats_dropped_commands_total" "Commands from subjects that found the backlog full."
    DroppedEvents "fangate_nats_dropped_events_total" "Login and logout events that could not be published."
    Unrecorded "fangate_unrecorded_changes_total" "Logins and transfers that went ahead before NATS had recorded them."
    ReplacedElsewhere "fangate_replaced_elsewhere_total" "Logins ended by a newer one on another gateway."
    ClientCloses "fangate_client_closes_total" "Client connections closed, by reason."
    LinkCloses "fangate_link_closes_total" "Links closed, by reason."
}

/// One node's values.
#[derive(Debug, Clone)]
pub struct Counters {
    plain: [u64; Counter::TABLE.len()],
    by_reason: BTreeMap<(Counter, &'static str), u64>,
    /// Of clients that acknowledge, on either carrier.
    pub round_trips: Histogram,
    /// For each flush, how long its oldest message had been with its worker.
    pub flush_delays: Histogram,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            plain: [0; _],
            by_reason: BTreeMap::new(),
            round_trips: Histogram::default(),
            flush_delays: Histogram::default(),
        }
    }
}

impl Counters {
    pub(crate) fn count_close(&mut self, counter: Counter, reason: Reason) {
        *self.by_reason.entry((counter, reason.name())).or_default() += 1;
    }

    /// One part of a metric that is split by reason. All of the game's own reasons are one part.
    pub fn for_reason(&self, counter: Counter, reason: Reason) -> u64 {
        self.by_reason.get(&(counter, reason.name())).copied().unwrap_or(0)
    }
}

impl Counter {
    /// Whether its values are in [`Counters::for_reason`].
    pub fn is_split_by_reason(self) -> bool {
        matches!(self, Self::ClientCloses | Self::LinkCloses)
    }
}

impl Index<Counter> for Counters {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.plain[counter as usize]
    }
}

impl IndexMut<Counter> for Counters {
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.plain[counter as usize]
    }
}
