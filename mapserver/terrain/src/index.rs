//! Finds the triangles near a box or a line. It is the only file that knows `parry3d`.

#[cfg(not(feature = "engine"))]
pub(crate) use self::absent::Index;
#[cfg(feature = "engine")]
pub(crate) use self::present::Index;

/// More than the rounding of any coordinate, so that a box never hides its triangle.
pub(crate) const MARGIN: f32 = 0.01;

#[cfg(feature = "engine")]
mod present {
    use glam::Vec3;
    use parry3d::bounding_volume::Aabb;
    use parry3d::partitioning::{Bvh, BvhBuildStrategy};
    use parry3d::query::Ray;

    use super::MARGIN;
    use crate::Error;

    #[derive(Clone)]
    pub(crate) struct Index(Bvh);

    fn aabb(min: Vec3, max: Vec3) -> Aabb {
        Aabb::new(min.to_array().into(), max.to_array().into())
    }

    impl Index {
        pub fn new(bounds: impl Iterator<Item = (Vec3, Vec3)>) -> Result<Self, Error> {
            let leaves = bounds.map(|(min, max)| aabb(min - MARGIN, max + MARGIN));
            Ok(Self(Bvh::from_iter(BvhBuildStrategy::Binned, leaves.enumerate())))
        }

        /// Adds the bounds of a further triangle.
        pub fn insert(&mut self, triangle: u32, (min, max): (Vec3, Vec3)) {
            self.0.insert(aabb(min - MARGIN, max + MARGIN), triangle);
        }

        /// Visits each triangle whose bounds meet a box.
        #[inline]
        pub fn near(&self, min: Vec3, max: Vec3, visit: impl FnMut(u32)) {
            self.0.intersect_aabb(&aabb(min, max)).for_each(visit);
        }

        /// The triangle with the least `share` of the `way` from `from`, with that share.
        pub fn first(
            &self,
            from: Vec3,
            way: Vec3,
            share: impl Fn(u32) -> Option<f32>,
        ) -> Option<(u32, f32)> {
            let ray = Ray::new(from.to_array().into(), way.to_array().into());
            self.0.cast_ray(&ray, 1.0_f32.next_up(), |triangle, _| share(triangle))
        }
    }
}

#[cfg(not(feature = "engine"))]
mod absent {
    use glam::Vec3;

    use crate::Error;

    #[derive(Clone)]
    pub(crate) enum Index {}

    impl Index {
        pub fn new(_: impl Iterator<Item = (Vec3, Vec3)>) -> Result<Self, Error> {
            Err(Error(
                "this program was built without terrain; add \"terrain\" to the `features` of fangate-map in Cargo.toml"
                    .into(),
            ))
        }

        pub fn insert(&mut self, _: u32, _: (Vec3, Vec3)) {
            match *self {}
        }

        pub fn near(&self, _: Vec3, _: Vec3, _: impl FnMut(u32)) {
            match *self {}
        }

        pub fn first(
            &self,
            _: Vec3,
            _: Vec3,
            _: impl Fn(u32) -> Option<f32>,
        ) -> Option<(u32, f32)> {
            match *self {}
        }
    }
}
