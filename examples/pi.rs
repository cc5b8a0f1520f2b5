//! Pi as the integral of 4 / (1 + x²) from 0 to 1, with the strips dealt out to the ranks.

use std::f64::consts::PI;

use transom::op::Sum;

const STRIPS: usize = 1_000_000;

fn main() -> transom::Result<()> {
    transom::launch(4, |world| {
        let width = 1.0 / STRIPS as f64;
        let middles =
            (world.rank()..STRIPS).step_by(world.size()).map(|strip| (strip as f64 + 0.5) * width);
        let area: f64 = middles.map(|x| width * 4.0 / (1.0 + x * x)).sum();
        if let Some(pi) = world.reduce_value(area, Sum, 0)? {
            println!("pi is about {pi}");
            assert!((pi - PI).abs() < 1e-10);
        }
        Ok(())
    })
}

#[test]
fn runs() {
    main().unwrap();
}
