//! The build script of every crate whose programs or tests link RocksDB. A prebuilt one is a shared library
//! outside the system's search path, so they need to be told where it is.

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    if let Ok(directory) = std::env::var("ROCKSDB_LIB_DIR") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{directory}");
    }
}
