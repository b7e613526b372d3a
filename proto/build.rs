//! Compiles the contract with protox, so that building needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=events.proto");
    let descriptors = protox::compile(["events.proto"], ["."])?;
    // Sorted maps give the same bytes for the same event.
    prost_build::Config::new().btree_map(["."]).compile_fds(descriptors)?;
    Ok(())
}
