//! Who runs the workers: real threads, or one thread that interleaves them from a seed.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};

use crate::scheduling::worker::Worker;
use crate::space::pose::PoseKey;
use crate::sync::ahead::WorkList;
use crate::task::context::Shared;
use crate::{CreatureId, WorkAhead};

pub(crate) type PoseList = Arc<WorkList<(CreatureId, PoseKey)>>;
pub(crate) type ThreadStart = Arc<dyn Fn(usize) + Send + Sync>;
/// Boxed because each travels to its thread and back in every tick.
pub(crate) type Workers = Vec<Box<Worker>>;

const ALIVE: &str = "a worker thread has panicked";

pub(crate) enum Executor {
    /// The caller's thread runs worker 0, and these the others. Any left over only work ahead.
    Threads(Vec<WorkerThread>),
    /// Work ahead has its own randomness, so that it leaves the order of tasks alone.
    Seeded { order: fastrand::Rng, spare_time: fastrand::Rng, poses: PoseList },
}

impl Executor {
    pub fn threads(count: usize, shared: &Arc<Shared>, on_start: &ThreadStart) -> Self {
        Self::Threads(
            (1..count).map(|n| WorkerThread::start(n, shared.clone(), on_start.clone())).collect(),
        )
    }

    pub fn seeded(seed: u64) -> Self {
        let mut order = fastrand::Rng::with_seed(seed);
        Self::Seeded { spare_time: order.fork(), order, poses: PoseList::default() }
    }

    /// Runs every worker to the end of the tick.
    pub fn run(&mut self, workers: &mut Workers, shared: &Shared) {
        match self {
            Self::Threads(helpers) => {
                let helpers = &helpers[..workers.len() - 1];
                helpers.iter().zip(workers.drain(1..)).for_each(|(h, w)| h.give(Job::Tick(w)));
                workers[0].run();
                workers.extend(helpers.iter().filter_map(WorkerThread::wait));
            }
            Self::Seeded { order, spare_time, poses } => interleave(workers, order, || {
                if spare_time.u8(..4) == 0 {
                    prepare_one(poses, shared);
                }
            }),
        }
    }

    /// Offers poses to idle threads. In a parallel loop, also helps and waits for all of them.
    pub fn share(&mut self, list: PoseList, shared: &Shared) {
        let wait = shared.settings.work_ahead == WorkAhead::ParallelLoop;
        let helpers = match self {
            Self::Threads(helpers) => &helpers[..],
            Self::Seeded { poses, .. } => {
                poses.clone_from(&list);
                &[]
            }
        };
        helpers.iter().for_each(|helper| helper.give(Job::Poses { list: list.clone(), wait }));
        if wait {
            while prepare_one(&list, shared) {}
            helpers.iter().for_each(|helper| drop(helper.wait()));
        }
    }
}

/// Switches workers between any two steps, so that they find each other's creatures in use.
fn interleave(workers: &mut Workers, order: &mut fastrand::Rng, mut between_steps: impl FnMut()) {
    let mut busy: Vec<_> = workers.iter_mut().collect();
    busy.iter_mut().for_each(|worker| worker.start_tick());
    while !busy.is_empty() {
        let turn = order.usize(..busy.len());
        if !busy[turn].step() && !busy[turn].take_timers() {
            busy.swap_remove(turn);
        }
        between_steps();
    }
}

/// False if the list has nothing left to claim.
fn prepare_one(list: &PoseList, shared: &Shared) -> bool {
    list.claim().map(|(id, key)| shared.table.pose(*id).prepare(*key, &shared.content)).is_some()
}

enum Job {
    Tick(Box<Worker>),
    Poses { list: PoseList, wait: bool },
    Stop,
}

pub(crate) struct WorkerThread {
    jobs: Sender<Job>,
    done: Receiver<Option<Box<Worker>>>,
    thread: Option<JoinHandle<()>>,
}

impl WorkerThread {
    fn start(number: usize, shared: Arc<Shared>, on_start: ThreadStart) -> Self {
        let ((jobs, inbox), (outbox, done)) = (bounded(4), bounded(1));
        let thread = thread::Builder::new().name(format!("map-worker-{number}")).spawn(move || {
            on_start(number);
            serve(&inbox, &outbox, &shared);
        });
        Self { jobs, done, thread: Some(thread.expect("the system refused a new thread")) }
    }

    fn give(&self, job: Job) {
        match job {
            // Nobody waits for work ahead: a helper that is behind just misses a list.
            Job::Poses { wait: false, .. } => drop(self.jobs.try_send(job)),
            _ => self.jobs.send(job).expect(ALIVE),
        }
    }

    fn wait(&self) -> Option<Box<Worker>> {
        self.done.recv().expect(ALIVE)
    }
}

impl Drop for WorkerThread {
    fn drop(&mut self) {
        // Either fails only if the thread has panicked, which it has reported itself.
        let _ = self.jobs.send(Job::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn serve(jobs: &Receiver<Job>, done: &Sender<Option<Box<Worker>>>, shared: &Shared) {
    let mut poses = PoseList::default();
    loop {
        let job = match jobs.try_recv() {
            Err(TryRecvError::Empty) if prepare_one(&poses, shared) => continue,
            Err(_) => jobs.recv().unwrap_or(Job::Stop),
            Ok(job) => job,
        };
        match job {
            Job::Stop => return,
            Job::Poses { list, wait: false } => poses = list,
            Job::Poses { list, wait: true } => {
                while prepare_one(&list, shared) {}
                let _ = done.send(None);
            }
            Job::Tick(mut worker) => {
                worker.run();
                let _ = done.send(Some(worker));
            }
        }
    }
}
