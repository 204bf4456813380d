//! Stands in for the `protobuf-build` crate in the build script of `raft-proto`.
//!
//! The original runs a bundled `protoc`, which exists for few platforms. This one uses a parser written in
//! Rust, and offers only the calls that `raft-proto` makes.

use std::path::PathBuf;
use std::{env, fs};

/// Collects what the build script asks for.
#[derive(Default)]
pub struct Builder {
    sources: PathBuf,
    includes: Vec<String>,
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn search_dir_for_protos(&mut self, dir: &str) -> &mut Self {
        self.sources = dir.into();
        self
    }

    pub fn includes(&mut self, dirs: &[String]) -> &mut Self {
        self.includes = dirs.to_vec();
        self
    }

    /// The parser has Google's definitions built in.
    pub fn include_google_protos(&mut self) -> &mut Self {
        self
    }

    pub fn generate(&self) {
        let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("protos");
        fs::create_dir_all(&out).expect("the output folder is writable");
        protobuf_codegen_pure::Codegen::new()
            .out_dir(&out)
            .includes(&self.includes)
            .input(self.sources.join("eraftpb.proto"))
            .customize(protobuf_codegen_pure::Customize {
                carllerche_bytes_for_bytes: Some(true),
                ..Default::default()
            })
            .run()
            .expect("eraftpb.proto parses");
        fs::write(out.join("mod.rs"), "pub mod eraftpb;\n").expect("the output folder is writable");
    }
}
