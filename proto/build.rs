fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=varve");
    let files = ["varve/admin.proto", "varve/metadata.proto", "varve/raft.proto"];
    // Ordered maps make a record's encoding the same on every replica.
    tonic_prost_build::configure().btree_map(".").compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
