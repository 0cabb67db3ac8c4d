//! A value that is a pure function of its key, and that workers share. Nobody ever waits for anybody.

use super::RwLock;

/// A result that depends on nothing but a key and data that never changes.
pub(crate) trait CachedValue: Default {
    type Key: Copy + Eq;
    type Source;

    /// Replaces `self` with the result for `key`.
    fn compute(&mut self, key: Self::Key, source: &Self::Source);
}

/// Where a needed value came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    Computed,
}

/// Holds the value for the key last asked for.
pub(crate) struct Cache<I: CachedValue> {
    held: RwLock<(Option<I::Key>, I)>,
}

impl<I: CachedValue> Default for Cache<I> {
    fn default() -> Self {
        Self { held: RwLock::new((None, I::default())) }
    }
}

impl<I: CachedValue> Cache<I> {
    /// Computes the value for `key`, unless it is ready or the cache is in use.
    fn prepare(&self, key: I::Key, source: &I::Source) {
        if let Ok(mut held) = self.held.try_write()
            && held.0 != Some(key)
        {
            held.1.compute(key, source);
            held.0 = Some(key);
        }
    }

    /// Lends the value for `key`, computing it on this thread if it is not ready.
    pub fn with<R>(
        &self,
        key: I::Key,
        source: &I::Source,
        look: impl FnOnce(&I) -> R,
    ) -> (R, Readiness) {
        let ready = || self.held.try_read().ok().filter(|held| held.0 == Some(key));
        if let Some(held) = ready() {
            return (look(&held.1), Readiness::Ready);
        }
        self.prepare(key, source);
        if let Some(held) = ready() {
            return (look(&held.1), Readiness::Computed);
        }
        let mut own = I::default();
        own.compute(key, source);
        (look(&own), Readiness::Computed)
    }
}

#[cfg(all(test, not(feature = "loom")))]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Product(u32);

    impl CachedValue for Product {
        type Key = u32;
        type Source = u32;

        fn compute(&mut self, key: u32, source: &u32) {
            self.0 = key * source;
        }
    }

    #[test]
    fn the_last_value_is_ready_and_any_other_is_computed() {
        let cache = Cache::<Product>::default();
        assert_eq!(cache.with(2, &10, |value| value.0), (20, Readiness::Computed));
        assert_eq!(cache.with(2, &10, |value| value.0), (20, Readiness::Ready));
        assert_eq!(cache.with(3, &10, |value| value.0), (30, Readiness::Computed));
    }

    #[test]
    fn a_value_in_use_is_skipped_and_never_waited_for() {
        let cache = Cache::<Product>::default();
        cache.with(2, &10, |_| {
            assert_eq!(cache.with(3, &10, |value| value.0), (30, Readiness::Computed));
        });
        let _preparing = cache.held.write().unwrap();
        assert_eq!(cache.with(2, &10, |value| value.0), (20, Readiness::Computed));
    }
}
