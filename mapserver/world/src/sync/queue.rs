//! A creature's task queue. The thread that finds it idle takes the creature's state out and runs
//! tasks until none is left; any other thread pushes and leaves. Whoever holds the state owns it,
//! so two threads cannot run one creature, and the lock is never held while a task runs.

use std::collections::VecDeque;

use super::{Mutex, UNPOISONED};

/// A queue that a burst grew past this gives its memory back once it is empty.
const KEPT_CAPACITY: usize = 4;

pub(crate) struct TaskQueue<State, Task>(Mutex<Inner<State, Task>>);

struct Inner<State, Task> {
    /// `None` while a thread runs the queue.
    idle: Option<State>,
    waiting: VecDeque<Task>,
}

impl<State, Task> TaskQueue<State, Task> {
    pub fn new(state: State) -> Self {
        Self(Mutex::new(Inner { idle: Some(state), waiting: VecDeque::new() }))
    }

    /// Adds a task. If the queue was idle the caller gets it back with the state, and must run it
    /// and then call [`Self::next`].
    #[must_use]
    #[inline]
    pub fn post(&self, task: Task) -> Option<(State, Task)> {
        let mut inner = self.0.lock().expect(UNPOISONED);
        match inner.idle.take() {
            Some(state) => return Some((state, task)),
            None => inner.waiting.push_back(task),
        }
        None
    }

    /// Hands the running thread its next task, or takes the state back if there is none.
    #[must_use]
    #[inline]
    pub fn next(&self, state: State) -> Option<(State, Task)> {
        let mut inner = self.0.lock().expect(UNPOISONED);
        if let Some(task) = inner.waiting.pop_front() {
            return Some((state, task));
        }
        if inner.waiting.capacity() > KEPT_CAPACITY {
            inner.waiting = VecDeque::new();
        }
        inner.idle = Some(state);
        None
    }

    /// Looks at the state, unless a thread is running the queue.
    pub fn peek<R>(&self, look: impl FnOnce(&State) -> R) -> Option<R> {
        self.0.lock().expect(UNPOISONED).idle.as_ref().map(look)
    }

    /// Changes the state, unless a thread is running the queue.
    pub fn edit<R>(&self, change: impl FnOnce(&mut State) -> R) -> Option<R> {
        self.0.lock().expect(UNPOISONED).idle.as_mut().map(change)
    }

    /// Between ticks, every task has been run.
    pub fn check_invariants(&self) {
        let inner = self.0.lock().expect(UNPOISONED);
        assert!(inner.idle.is_some(), "a queue was claimed and never released");
        assert!(inner.waiting.is_empty(), "a task is stranded in an idle queue");
    }
}
