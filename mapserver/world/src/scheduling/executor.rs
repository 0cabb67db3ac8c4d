//! Who runs the workers: real threads, or one thread that interleaves them from a seed.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::worker::{Worker, Workers};

/// Says whether the next tick is due, so that work ahead must stop.
pub(crate) type IsDue = Arc<dyn Fn() -> bool + Send + Sync>;
pub(crate) type ThreadStart = Arc<dyn Fn(usize) + Send + Sync>;

const THREAD_PANICKED: &str = "a worker thread has panicked";

pub(crate) enum Executor {
    /// The caller's thread runs worker 0, and these the others.
    Threads(Pool),
    /// The caller's thread runs all workers, in an order that this generator picks.
    Seeded(fastrand::Rng),
}

/// The threads beside the caller's. Worlds that share them tick one after the other.
#[derive(Clone, Default)]
pub(crate) struct Pool(Arc<[WorkerThread]>);

impl Pool {
    /// Starts the threads. `count` includes the caller's thread.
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

    /// Runs each worker on its own thread, and takes them all back.
    fn run_workers(&self, workers: &mut Workers, phase: &Phase) {
        let threads = &self.0[..workers.len() - 1];
        for (thread, worker) in threads.iter().zip(workers.drain(1..)) {
            thread.give(Job::Worker(worker, phase.clone()));
        }
        phase.run(&mut workers[0]);
        for thread in threads {
            workers.push(thread.wait().expect("a thread gives its worker back"));
        }
    }
}

impl Executor {
    /// Runs every worker to the end of the tick.
    pub fn run_tick(&mut self, workers: &mut Workers) {
        match self {
            Self::Threads(pool) => pool.run_workers(workers, &Phase::Tick),
            Self::Seeded(order) => {
                interleave_early_jobs(workers, order, &|| false);
                interleave(workers, order, |worker| {
                    worker.run_next_task()
                        || worker.start_early_job()
                        || worker.post_from_inbox()
                        || worker.take_timers()
                });
            }
        }
    }

    /// Runs the early jobs of the next tick, until none is left or the tick is due.
    pub fn work_ahead(&mut self, workers: &mut Workers, is_due: &IsDue) {
        match self {
            Self::Threads(pool) => pool.run_workers(workers, &Phase::Ahead(is_due.clone())),
            Self::Seeded(order) => {
                let jobs = interleave_early_jobs(workers, order, &**is_due);
                workers[0].local.stats.jobs_ahead += jobs;
            }
        }
    }
}

/// Begins the tick, and runs early jobs in rounds of one for each worker. Returns how many jobs
/// ran.
///
/// In every other tick it leaves them all to be interleaved with the inputs, as real threads do when they
/// have had no time to work ahead.
fn interleave_early_jobs(
    workers: &mut Workers,
    order: &mut fastrand::Rng,
    is_due: &dyn Fn() -> bool,
) -> u64 {
    for worker in workers.iter_mut() {
        worker.begin_tick();
    }
    let mut jobs = 0;
    while workers[0].local.tick_start.tick.is_multiple_of(2) && !is_due() {
        let started: u64 = workers.iter_mut().map(|it| u64::from(it.start_early_job())).sum();
        if started == 0 {
            break;
        }
        jobs += started;
        interleave(workers, order, Worker::run_next_task);
    }
    jobs
}

/// Switches workers between any two steps, so that they find each other's creatures in use. A
/// worker is done once `step` returns false.
fn interleave(workers: &mut Workers, order: &mut fastrand::Rng, step: fn(&mut Worker) -> bool) {
    let mut busy: Vec<_> = workers.iter_mut().collect();
    while !busy.is_empty() {
        let turn = order.usize(..busy.len());
        if !step(busy[turn]) {
            busy.swap_remove(turn);
        }
    }
}

/// What a worker is sent to its thread for.
#[derive(Clone)]
enum Phase {
    Ahead(IsDue),
    Tick,
}

impl Phase {
    fn run(&self, worker: &mut Worker) {
        match self {
            Self::Ahead(is_due) => worker.work_ahead(&**is_due),
            Self::Tick => worker.run_tick(),
        }
    }
}

enum Job {
    Worker(Box<Worker>, Phase),
    Run(Arc<dyn Fn() + Send + Sync>),
    Stop,
}

struct WorkerThread {
    jobs: Sender<Job>,
    /// The end of each job, with the worker if it had one.
    done: Receiver<Option<Box<Worker>>>,
    /// `drop` takes this handle to join the thread.
    thread: Option<JoinHandle<()>>,
}

impl WorkerThread {
    fn start(number: usize, on_start: ThreadStart) -> Self {
        let (jobs, job_receiver) = bounded(1);
        let (done_sender, done) = bounded(1);
        let thread = thread::Builder::new().name(format!("map-worker-{number}")).spawn(move || {
            on_start(number);
            serve(&job_receiver, &done_sender);
        });
        Self { jobs, done, thread: Some(thread.expect("the system refused a new thread")) }
    }

    fn give(&self, job: Job) {
        self.jobs.send(job).expect(THREAD_PANICKED);
    }

    fn wait(&self) -> Option<Box<Worker>> {
        self.done.recv().expect(THREAD_PANICKED)
    }
}

impl Drop for WorkerThread {
    fn drop(&mut self) {
        // Sending and joining fail only if the thread has panicked, which it has reported itself.
        let _ = self.jobs.send(Job::Stop);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn serve(jobs: &Receiver<Job>, done: &Sender<Option<Box<Worker>>>) {
    for job in jobs {
        match job {
            Job::Stop => return,
            Job::Run(work) => {
                work();
                let _ = done.send(None);
            }
            Job::Worker(mut worker, phase) => {
                phase.run(&mut worker);
                let _ = done.send(Some(worker));
            }
        }
    }
}
