//! Each hit test against a brute-force one, which knows only whether a point is in a volume.

use std::f32::consts::{FRAC_PI_2, PI};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// No point of a target is farther than this from one of its samples.
const COARSENESS: f32 = 0.08;
const ROUNDING: f32 = 1e-3;

fn samples(target: Cylinder) -> impl Iterator<Item = Vec3> {
    let steps = |length: f32| {
        let count = (length / COARSENESS).ceil();
        (0..=count as u32).map(move |step| length * step as f32 / count.max(1.0))
    };
    let disc = steps(target.radius).flat_map(move |radius| {
        steps(TAU * radius).map(move |arc| Vec2::from_angle(arc / radius.max(1e-6)) * radius)
    });
    disc.flat_map(move |point| steps(target.height).map(move |z| target.base + point.extend(z)))
}

/// Whether `point` is in the volume after each of its faces has moved out by `margin`.
fn contains(placed: &PlacedVolume, point: Vec3, margin: f32) -> bool {
    let point = point - placed.origin;
    let distance = point.truncate().length();
    let in_cylinder = |radius: f32, height: f32| {
        distance <= radius + margin && (-margin..=height + margin).contains(&point.z)
    };
    match placed.volume {
        Volume::Cylinder { radius, height } => in_cylinder(radius, height),
        Volume::Sector { radius, height, from, sweep } => {
            let middle = placed.forward.to_angle() + from + sweep / 2.0;
            let off_middle = (point.y.atan2(point.x) - middle).cos().acos();
            let beyond_edge = (off_middle - sweep / 2.0).clamp(-FRAC_PI_2, FRAC_PI_2);
            in_cylinder(radius, height) && distance * beyond_edge.sin() <= margin
        }
        Volume::Cone { start, length, radius } => {
            let along = point.dot(placed.aim);
            let half_angle = radius.atan2(length);
            let aside = point.distance(placed.aim * along);
            (start - margin..=length + margin).contains(&along)
                && aside * half_angle.cos() - along * half_angle.sin() <= margin
        }
        _ => unreachable!(),
    }
}

fn place(volume: Volume, origin: Vec3, yaw: f32, pitch: f32) -> PlacedVolume {
    let forward = Vec2::from_angle(yaw);
    PlacedVolume { volume, origin, forward, aim: (forward * pitch.cos()).extend(pitch.sin()) }
}

prop_compose! {
    fn target()(
        base in [-3.0_f32..3.0, -3.0_f32..3.0, -2.0_f32..2.0],
        radius in 0.1_f32..0.7,
        height in 0.1_f32..1.6,
    ) -> Cylinder {
        Cylinder { base: base.into(), radius, height }
    }
}

fn volume() -> impl Strategy<Value = Volume> {
    let size = || 0.3_f32..4.0;
    prop_oneof![
        1 => (size(), size()).prop_map(|(radius, height)| Volume::Cylinder { radius, height }),
        2 => (size(), size(), -TAU..TAU, 0.05..TAU)
            .prop_map(|(radius, height, from, sweep)| Volume::Sector { radius, height, from, sweep }),
        2 => (size(), size()).prop_map(|(length, radius)| Volume::Cone { start: 0.0, length, radius }),
        2 => (size(), size(), 0.0_f32..0.9)
            .prop_map(|(length, radius, cut)| Volume::Cone { start: cut * length, length, radius }),
    ]
}

fn check(placed: &PlacedVolume, target: Cylinder) -> Result<(), TestCaseError> {
    if placed.hits(&target) {
        prop_assert!(samples(target).any(|point| contains(placed, point, COARSENESS)), "false hit");
    } else {
        prop_assert!(
            !samples(target).any(|point| contains(placed, point, -ROUNDING)),
            "false miss"
        );
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(700) })]

    #[test]
    fn volumes_agree_with_brute_force(
        volume in volume(),
        target in target(),
        origin in [0.0_f32..500.0, 0.0_f32..500.0, 0.0_f32..9.0],
        yaw in -PI..PI,
        pitch in prop_oneof![Just(0.0), Just(FRAC_PI_2), -FRAC_PI_2..FRAC_PI_2],
    ) {
        let origin = Vec3::from(origin);
        check(&place(volume, origin, yaw, pitch), Cylinder { base: origin + target.base, ..target })?;
    }

    /// Random targets are seldom near a face, so this slides one to where the answer flips.
    #[test]
    fn volumes_agree_with_brute_force_at_their_edges(
        volume in volume(),
        target in target(),
        yaw in -PI..PI,
        pitch in -FRAC_PI_2..FRAC_PI_2,
    ) {
        let placed = place(volume, Vec3::ZERO, yaw, pitch);
        let inner = match volume {
            Volume::Cone { length, .. } => placed.aim * length * 0.95,
            _ => Vec3::Z * 0.1,
        };
        let away = target.base.normalize_or(Vec3::X);
        let slid = |by: f32| Cylinder { base: inner - Vec3::Z * 0.05 + away * by, ..target };
let mut hit = 0.0;
let mut miss = 20.0;
        prop_assert!(placed.hits(&slid(hit)) && !placed.hits(&slid(miss)));
        while miss - hit > 1e-4 {
            let middle = (hit + miss) / 2.0;
            *(if placed.hits(&slid(middle)) { &mut hit } else { &mut miss }) = middle;
        }
        check(&placed, slid(hit))?;
        check(&placed, slid(miss))?;
    }

    #[test]
    fn rays_agree_with_small_steps(target in target(), wobble in target(), length in 0.5_f32..6.0) {
        let direction = (target.centre() + wobble.base * 0.3).normalize_or(Vec3::Z);
        let volume = Volume::Cylinder { radius: target.radius, height: target.height };
        let solid = place(volume, target.base, 0.0, 0.0);
        let mut steps = (0..=1000).map(|step| length * step as f32 / 1000.0);
        let first_inside = steps.find(|by| contains(&solid, direction * *by, -ROUNDING));
        match target.ray_entry(Vec3::ZERO, direction, length) {
            Some(by) => prop_assert!(
                contains(&solid, direction * by, ROUNDING) && by <= first_inside.unwrap_or(length)
            ),
            None => prop_assert_eq!(first_inside, None),
        }
    }
}

#[test]
fn exact_touches_hit_and_a_sector_wraps_past_zero() {
    let at = |x, y, z| Cylinder { base: Vec3::new(x, y, z), radius: 0.5, height: 2.0 };
    let round = place(Volume::Cylinder { radius: 2.0, height: 1.0 }, Vec3::ZERO, 0.0, 0.0);
    assert!(
        [at(2.5, 0.0, 0.0), at(0.0, 0.0, 1.0), at(0.0, 0.0, -2.0)].iter().all(|t| round.hits(t))
    );
    assert!(![at(2.51, 0.0, 0.0), at(0.0, 0.0, 1.01)].iter().any(|t| round.hits(t)));
    let from = 330_f32.to_radians();
    let sweep = 60_f32.to_radians();
    let front =
        place(Volume::Sector { radius: 5.0, height: 2.0, from, sweep }, Vec3::ZERO, 0.0, 0.0);
    assert!([at(4.0, 2.0, 0.0), at(4.0, -2.0, 0.0)].iter().all(|t| front.hits(t)));
    assert!(![at(2.0, 3.0, 0.0), at(-2.0, 0.0, 0.0)].iter().any(|t| front.hits(t)));
}
