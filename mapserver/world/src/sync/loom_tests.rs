//! Every interleaving of the creature queue, the region log and the due timers. Run with `--features loom`.

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use loom::thread;

use super::Arc;
use super::due_timers::DueTimers;
use super::queue::TaskQueue;
use super::region_log::RegionLog;

/// Loom fails a model in which two threads touch `running` without an order between them.
struct Creature {
    queue: TaskQueue<Vec<u32>, u32>,
    running: UnsafeCell<()>,
}

fn post_and_run(creature: &Creature, task: u32) {
    let mut claim = creature.queue.post(task);
    while let Some((mut done, task)) = claim {
        creature.running.with_mut(|_| done.push(task));
        claim = creature.queue.next(done);
    }
}

#[test]
fn no_task_is_lost_doubled_stranded_reordered_or_run_by_two_threads() {
    loom::model(|| {
        let queue = TaskQueue::new(Vec::new());
        let creature = std::rc::Rc::new(Creature { queue, running: UnsafeCell::new(()) });
        let posters = [&[1, 2][..], &[3], &[4]].map(|tasks| {
            let creature = creature.clone();
            thread::spawn(move || {
                for task in tasks {
                    post_and_run(&creature, *task);
                }
            })
        });
        for poster in posters {
            poster.join().unwrap();
        }
        let mut done = creature.queue.peek(Vec::clone).expect("the queue is idle");
        let place = |task| done.iter().position(|other| *other == task);
        assert!(place(1) < place(2));
        done.sort();
        assert_eq!(done, [1, 2, 3, 4]);
    });
}

struct Entry(u32, Arc<AtomicUsize>);

impl Drop for Entry {
    fn drop(&mut self) {
        self.1.fetch_add(1, SeqCst);
    }
}

#[test]
fn every_reader_applies_every_entry_in_order_and_the_last_frees_it() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(4);
    model.check(|| {
        let log = Arc::new(RegionLog::<Entry>::new(2, 2));
        let freed = Arc::new(AtomicUsize::new(0));
        let readers = [0, 1].map(|reader| {
            let log = log.clone();
            thread::spawn(move || {
                let mut seen = Vec::new();
                log.catch_up(reader, |entry| seen.push(entry.0));
                seen
            })
        });
        // The third entry fits only if both readers have made room.
        let accepted: Vec<_> =
            (1..=3).filter(|number| log.append(Entry(*number, freed.clone())).is_ok()).collect();
        assert!(accepted.starts_with(&[1, 2]));
        for (reader, thread) in readers.into_iter().enumerate() {
            let mut seen = thread.join().unwrap();
            log.catch_up(reader, |entry| seen.push(entry.0));
            assert_eq!(seen, accepted);
        }
        assert_eq!(freed.load(SeqCst), 3);
    });
}

#[test]
fn a_reader_that_is_behind_keeps_its_entries_and_bounds_the_log() {
    loom::model(|| {
        let log = RegionLog::new(2, 1);
        let freed = Arc::new(AtomicUsize::new(0));
        assert!(log.append(Entry(1, freed.clone())).is_ok());
        log.catch_up(0, |_| {});
        assert_eq!(freed.load(SeqCst), 0);
        let refused = log.append(Entry(2, freed.clone())).expect_err("the log is full");
        log.catch_up(1, |_| {});
        assert_eq!(freed.load(SeqCst), 1);
        assert!(log.append(refused).is_ok());
    });
}

/// Each worker offers its timers and takes one ahead of the tick, which is then due. In the tick each
/// takes what is left.
#[test]
fn a_timer_is_taken_once_whether_ahead_of_its_tick_or_in_it() {
    loom::model(|| {
        let timers = Arc::new(DueTimers::new(2));
        let workers = [(0, &[1, 2, 3][..]), (1, &[4])].map(|(worker, own)| {
            let timers = timers.clone();
            thread::spawn(move || {
                let mut taken: Vec<u32> = Vec::new();
                timers.fill(worker, |due| due.extend(own.iter().copied()));
                timers.take(worker, 1, &mut taken);
                while timers.take(worker, 2, &mut taken) {}
                taken
            })
        });
        let mut taken = workers.map(|worker| worker.join().unwrap()).concat();
        taken.sort();
        assert_eq!(taken, [1, 2, 3, 4]);
        timers.check_invariants();
    });
}
