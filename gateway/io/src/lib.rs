//! The Fangate gateway's io_uring and epoll drivers.
