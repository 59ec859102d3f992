use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=varve");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true);
    compiler.open_files(["varve/admin.proto", "varve/metadata.proto", "varve/raft.proto"])?;
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    // Ordered maps make a record's encoding the same on every replica. Few commands have a clearance, which is large.
    let builder = tonic_prost_build::configure().btree_map(".").boxed(".varve.Command.clearance");
    builder.compile_fds(compiler.file_descriptor_set())?;
    // Apart, so that a node's reflection does not offer it.
    let differ = protox::compile(["varve/differ.proto"], ["."])?;
    tonic_prost_build::configure().btree_map(".").build_server(false).compile_fds(differ)?;
    Ok(())
}
