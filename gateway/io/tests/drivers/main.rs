//! Both drivers against real sockets, one module per part of the `Driver` contract.

#[macro_use]
mod support;

mod accepting;
mod closing;
mod full_queues;
mod receiving;
mod sending;
mod suspending;
mod waiting;
