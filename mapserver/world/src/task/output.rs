//! What tasks produce for the end of the tick, and how it keeps its order across threads.

use fangate_backend::Batch;

use super::kinds::InstanceTask;
use crate::replication::background::CoverageChange;
use crate::space::replica::RegionTask;

/// Output in the order in which it was made. See [`OutputOrder`].
#[derive(Default)]
pub(crate) struct OutputLayer {
    /// Commands for the gateways.
    pub batch: Batch,
    pub region_tasks: Vec<RegionTask>,
    pub instance_tasks: Vec<InstanceTask>,
    pub coverage_changes: Vec<CoverageChange>,
}

/// One worker's layers. Their memory is kept from tick to tick.
#[derive(Default)]
pub(crate) struct OutputLayers {
    layers: Vec<OutputLayer>,
    /// Layers from this one on are empty.
    used: usize,
}

impl OutputLayers {
    #[inline]
    pub fn layer(&mut self, depth: usize) -> &mut OutputLayer {
        if depth >= self.used {
            self.used = depth + 1;
            self.layers.resize_with(self.layers.len().max(self.used), OutputLayer::default);
        }
        &mut self.layers[depth]
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// Moves one layer's output to the end of `joined`. Layers must be moved from the first up.
    pub fn move_layer(&mut self, depth: usize, joined: &mut OutputLayer) {
        if depth >= self.used {
            return;
        }
        let layer = &mut self.layers[depth];
        joined.batch.append(&mut layer.batch);
        joined.region_tasks.append(&mut layer.region_tasks);
        joined.instance_tasks.append(&mut layer.instance_tasks);
        joined.coverage_changes.append(&mut layer.coverage_changes);
        if depth + 1 == self.used {
            self.used = 0;
        }
    }

    /// Between ticks, all output has been joined.
    pub fn check_invariants(&self) {
        assert_eq!(self.used, 0, "a layer was not joined");
        for layer in &self.layers {
            let has_tasks = !layer.region_tasks.is_empty()
                || !layer.instance_tasks.is_empty()
                || !layer.coverage_changes.is_empty();
            assert!(layer.batch.is_empty() && !has_tasks, "output was left in a layer");
        }
    }
}

/// Where a creature last wrote.
///
/// A tick's output is joined layer by layer, and within a layer worker by worker. A creature that
/// passes to a worker with a lower number moves up a layer, so its output keeps its order whichever
/// threads run it, while each worker still writes only to buffers of its own.
#[derive(Clone, Copy, Default)]
pub(crate) struct OutputOrder {
    tick: u64,
    layer: u32,
    worker: u32,
}

impl OutputOrder {
    /// The layer to which `worker` must write for this creature.
    #[inline]
    pub fn advance(&mut self, tick: u64, worker: u32) -> usize {
        let layer =
            if tick == self.tick { self.layer + u32::from(worker < self.worker) } else { 0 };
        *self = Self { tick, layer, worker };
        layer as usize
    }
}
