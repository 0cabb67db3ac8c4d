//! Every counter of the world, in one table.

macro_rules! counters {
    ($($name:ident: $about:literal,)*) => {
        /// Totals since the world began.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Stats {
            $(#[doc = $about] pub $name: u64,)*
        }

        impl Stats {
            /// Each counter's name, meaning and value.
            pub fn counters(&self) -> impl Iterator<Item = (&'static str, &'static str, u64)> {
                [$((stringify!($name), $about, self.$name)),*].into_iter()
            }

            /// What was counted after `earlier`.
            pub fn since(&self, earlier: &Self) -> Self {
                Self { $($name: self.$name.saturating_sub(earlier.$name),)* }
            }

            pub(crate) fn absorb(&mut self, other: &mut Self) {
                $(self.$name += std::mem::take(&mut other.$name);)*
            }

            pub(crate) fn add(&mut self, other: &Self) {
                $(self.$name += other.$name;)*
            }
        }
    };
}

counters! {
    ticks: "Ticks run.",
    ticks_lost: "Ticks that were left out because the server was behind.",
    messages: "Messages from clients.",
    malformed: "Messages that could not be parsed.",
    kicks: "Clients kicked for bad messages, for flooding or because the map was full.",
    client_lags: "Reports that a client is behind, for which it is sent less.",
    link_lags: "Reports that a gateway is behind, for which all its clients are sent less.",
    corrections: "Moves that failed a check.",
    tasks: "Creature tasks run.",
    region_tasks: "Region tasks logged.",
    hits: "Blows that took health.",
    blows_held: "Blows that waited for their victim to report their tick.",
    blow_wait_ticks: "Ticks that those waited, in all.",
    blows_evaded: "Blows that a dodge or invulnerability kept from their victim.",
    moments_disbelieved: "Moves and casts whose tick was older than the round trip or `max_rewind` allows.",
    damage_taken: "Health lost.",
    damage_dealt: "Lost health that was credited to an attacker.",
    deaths: "Deaths.",
    spawns: "Spawns sent.",
    despawns: "Despawns sent, and ghosts that passed into a background.",
    refreshes: "Refreshes sent.",
    rate_changes: "Ghosts that a crowd moved to another rate.",
    snapshots: "Snapshots of cells that were published for the background of crowds.",
    deliveries: "Messages for clients, counted once for each recipient, except on named channels.",
    delivered_bytes: "Payload bytes of those.",
    link_bytes: "Bytes of commands for gateways.",
    poses_ready: "Needed poses that were ready.",
    poses_computed: "Needed poses that had to be computed on the spot.",
    path_searches: "Searches for a path round terrain.",
    paths_deferred: "Searches that were put off because the tick's budget for them was spent, counted in each such tick.",
    jobs_ahead: "Small jobs of scoping and path searches that were done before their tick was due.",
    births_refused: "Creatures that were not made because of `max_creatures`.",
    transfers_in: "Characters that came through a portal.",
    transfers_out: "Characters that left through a portal.",
    transfers_failed: "Transfers from here that did not happen.",
    logouts: "Characters that left with `Departure::Logout`.",
    discards: "Characters that left with `Departure::Discarded`, since they pass to another process or login.",
    logins_refused: "Logins that the rules refused, or did not answer in time.",
    hook_panics: "Hooks and services that panicked.",
    mail_posted: "Mail that rules and services posted.",
    mail_returned: "Mail that nobody took, and that went back.",
    mail_dropped: "Returned mail, timers and answers that nobody took.",
    mail_refused: "Mail that was not posted because of a limit.",
    letters_sent: "Letters that characters and services sent.",
    letters_taken: "Letters that their recipients took, or their senders took back.",
    letters_set_aside: "Letters that came back and were not read. Each stays in the store.",
    timers_refused: "Timers that were not set because of a limit.",
    spawns_refused: "Creatures that rules did not get because of the limit for a tick.",
    answers_refused: "Answers from other threads that could not be awaited because of a limit.",
    instances_opened: "Instances that were made.",
    instances_closed: "Instances that ended after standing empty.",
    instances_refused: "Clients turned away because of `max_instances`.",
    restores: "Characters that came from the store, and stand where they stood.",
    redirects: "Logins that were sent on to the map on which their characters are stored.",
    unusable_records: "Records that could not be read or written. Each is left as it was.",
    records_written: "Writes that the store took, commits aside.",
    stale_writes: "Writes that the store refused, since another process had the record.",
    claims_forced: "Records that were taken from a process whose lease had run out.",
    store_failures: "Attempts to use the store that failed.",
    commits: "Commits that happened.",
    commits_failed: "Commits that did not happen.",
    region_ns: "Nanoseconds that workers spent applying the region log and finding due timers.",
    input_ns: "Nanoseconds that workers spent on clients' messages and all that followed at once.",
    timer_ns: "Nanoseconds that workers spent on timers: targeting times, NPCs, scoping and path searches.",
    ahead_ns: "The part of `region_ns` and `timer_ns` that was spent before the tick was due.",
    move_ns: "Nanoseconds spent on players' moves, from a sample of the tasks.",
    cast_ns: "Nanoseconds spent on casts and the search for their targets, from that sample.",
    hit_ns: "Nanoseconds spent on hits and statuses, from that sample.",
    scoping_ns: "Nanoseconds spent on scoping passes, from that sample.",
    spawn_ns: "Nanoseconds spent on spawns, from that sample.",
    despawn_ns: "Nanoseconds spent on despawns, from that sample.",
    snapshot_ns: "Nanoseconds spent on the background's cells and snapshots. They are part of `merge_ns`.",
    merge_ns: "Nanoseconds spent on one thread: joining the workers' output, saving, and running services.",
}
