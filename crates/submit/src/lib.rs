//! `heliostat run` and `rerun`: from a folder and a few flags to an ordinary job in the cluster.
//!
//! `folder` chooses the files and `code` packs them into Secrets. `job` writes the manifest, from
//! the `options` and a few `facts` about the cluster. `upload` stores the job and its code.

pub mod code;
pub mod facts;
pub mod folder;
pub mod job;
pub mod options;
mod rules;
pub mod upload;
