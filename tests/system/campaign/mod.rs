//! Long runs of the whole product, for `scripts/campaign`.

mod nemesis;
mod shipper;
mod soak;
mod storm;

/// A number from the environment, as `scripts/campaign --help` lists them.
fn knob(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}
