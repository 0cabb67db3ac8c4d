//! Who runs the workers: real threads, or one thread that interleaves them from a seed.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded};

use super::shared::Shared;
use super::worker::{Worker, Workers};
use crate::id::CreatureId;
use crate::settings::WorkAhead;
use crate::space::pose::PoseKey;
use crate::sync::ahead::WorkList;

pub(crate) type PoseList = Arc<WorkList<(CreatureId, PoseKey)>>;
pub(crate) type ThreadStart = Arc<dyn Fn(usize) + Send + Sync>;

const THREAD_PANICKED: &str = "a worker thread has panicked";

pub(crate) enum Executor {
    /// The caller's thread runs worker 0, and these the others. Any left over only work ahead.
    Threads(Pool),
    /// Work ahead has its own randomness, so that it leaves the order of tasks alone.
    Seeded { order: fastrand::Rng, spare_time: fastrand::Rng, poses: PoseList },
}

/// The threads beside the caller's. Worlds that share them tick one after the other.
#[derive(Clone, Default)]
pub(crate) struct Pool(Arc<[WorkerThread]>);

impl Pool {
    /// `count` includes the caller's thread.
    pub fn new(count: usize, on_start: &ThreadStart) -> Self {
        Self((1..count).map(|number| WorkerThread::start(number, on_start.clone())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Runs `work` on every thread, the caller's too, and waits for them.
    pub fn run_on_all(&self, work: &Arc<dyn Fn() + Send + Sync>) {
        for thread in self.0.iter() {
            thread.give(Job::Run(work.clone()));
        }
        work();
        for thread in self.0.iter() {
            thread.wait();
        }
    }
}

impl Executor {
    pub fn seeded(seed: u64) -> Self {
        let mut order = fastrand::Rng::with_seed(seed);
        Self::Seeded { spare_time: order.fork(), order, poses: PoseList::default() }
    }

    /// Runs every worker to the end of the tick.
    pub fn run_tick(&mut self, workers: &mut Workers, shared: &Shared) {
        match self {
            Self::Threads(Pool(threads)) => {
                let threads = &threads[..workers.len() - 1];
                for (thread, worker) in threads.iter().zip(workers.drain(1..)) {
                    thread.give(Job::Tick(worker));
                }
                workers[0].run_tick();
                for thread in threads {
                    workers.push(thread.wait().expect("a tick gives its worker back"));
                }
            }
            Self::Seeded { order, spare_time, poses } => interleave(workers, order, || {
                if spare_time.u8(..4) == 0 {
                    prepare_one_pose(poses, shared);
                }
            }),
        }
    }

    /// Offers poses to idle threads. In a parallel loop, also helps and waits for all of them.
    pub fn share_poses(&mut self, list: PoseList, shared: &Arc<Shared>) {
        let wait = shared.env.settings.work_ahead == WorkAhead::ParallelLoop;
        let threads = match self {
            Self::Threads(Pool(threads)) => &threads[..],
            Self::Seeded { poses, .. } => {
                poses.clone_from(&list);
                &[]
            }
        };
        for thread in threads {
            thread.give(Job::Poses { list: list.clone(), shared: shared.clone(), wait });
        }
        if wait {
            while prepare_one_pose(&list, shared) {}
            for thread in threads {
                thread.wait();
            }
        }
    }
}

/// Switches workers between any two steps, so that they find each other's creatures in use.
fn interleave(workers: &mut Workers, order: &mut fastrand::Rng, mut between_steps: impl FnMut()) {
    let mut busy: Vec<_> = workers.iter_mut().collect();
    for worker in &mut busy {
        worker.start_tick();
    }
    while !busy.is_empty() {
        let turn = order.usize(..busy.len());
        if !busy[turn].step() && !busy[turn].take_timers() {
            busy.swap_remove(turn);
        }
        between_steps();
    }
}

/// False if the list has nothing left to claim.
fn prepare_one_pose(list: &PoseList, shared: &Shared) -> bool {
    let Some((id, key)) = list.claim() else { return false };
    shared.env.poses.of(*id).prepare(*key, &shared.env.content);
    true
}

enum Job {
    Tick(Box<Worker>),
    Poses { list: PoseList, shared: Arc<Shared>, wait: bool },
    Run(Arc<dyn Fn() + Send + Sync>),
    Stop,
}

struct WorkerThread {
    jobs: Sender<Job>,
    /// The end of each job that is waited for, with the worker if it was a tick.
    done: Receiver<Option<Box<Worker>>>,
    /// Present until it is dropped.
    thread: Option<JoinHandle<()>>,
}

impl WorkerThread {
    fn start(number: usize, on_start: ThreadStart) -> Self {
        let (jobs, job_receiver) = bounded(4);
        let (done_sender, done) = bounded(1);
        let thread = thread::Builder::new().name(format!("map-worker-{number}")).spawn(move || {
            on_start(number);
            serve(&job_receiver, &done_sender);
        });
        Self { jobs, done, thread: Some(thread.expect("the system refused a new thread")) }
    }

    fn give(&self, job: Job) {
        if matches!(job, Job::Poses { wait: false, .. }) {
            // Nobody waits for work ahead: a thread that is behind just misses a list.
            let _ = self.jobs.try_send(job);
        } else {
            self.jobs.send(job).expect(THREAD_PANICKED);
        }
    }

    fn wait(&self) -> Option<Box<Worker>> {
        self.done.recv().expect(THREAD_PANICKED)
    }
}

impl Drop for WorkerThread {
    fn drop(&mut self) {
        // Either fails only if the thread has panicked, which it has reported itself.
        let _ = self.jobs.send(Job::Stop);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// Runs jobs, and computes poses whenever there is none.
fn serve(jobs: &Receiver<Job>, done: &Sender<Option<Box<Worker>>>) {
    let mut poses: Option<(PoseList, Arc<Shared>)> = None;
    loop {
        let works_ahead =
            || poses.as_ref().is_some_and(|(list, shared)| prepare_one_pose(list, shared));
        let job = match jobs.try_recv() {
            Err(TryRecvError::Empty) if works_ahead() => continue,
            Err(_) => jobs.recv().unwrap_or(Job::Stop),
            Ok(job) => job,
        };
        match job {
            Job::Stop => return,
            Job::Poses { list, shared, wait: false } => poses = Some((list, shared)),
            Job::Poses { list, shared, wait: true } => {
                while prepare_one_pose(&list, &shared) {}
                let _ = done.send(None);
            }
            Job::Run(work) => {
                work();
                let _ = done.send(None);
            }
            Job::Tick(mut worker) => {
                worker.run_tick();
                let _ = done.send(Some(worker));
            }
        }
    }
}
