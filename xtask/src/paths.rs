//! Where things are: the checkout, and the cache that all checkouts share.

use std::env;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::{interrupt, step};

pub fn checkout() -> PathBuf {
    // Prefer the run-time path to the compiled-in one, since checkouts may share a build directory.
    let mut path = PathBuf::from(
        env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into()),
    );
    path.pop();
    path
}

pub fn lab_script(name: &str) -> PathBuf {
    checkout().join("xtask/lab").join(name)
}

/// A folder of the cache, created if need be.
pub fn cache(folder: &str) -> Result<PathBuf> {
    let root = match env::var_os("HELIOSTAT_CACHE").filter(|path| !path.is_empty()) {
        Some(path) => std::path::absolute(path)?,
        None => env::home_dir()
            .context("there is no home folder; set HELIOSTAT_CACHE")?
            .join(".cache/heliostat"),
    };
    let path = root.join(folder);
    fs::create_dir_all(&path).with_context(|| {
        format!("cannot create {}; set HELIOSTAT_CACHE to a writable folder", path.display())
    })?;
    Ok(path)
}

/// Returns a folder of the cache that `fill` has filled, now or earlier. A change of `recipe` gives
/// a new folder.
pub fn cached(name: &str, recipe: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let key = format!("{name}-{}", short_hash(recipe.as_bytes()));
    let folder = cache("store")?.join(&key);
    let done = folder.join(".done");
    let _only_builder = lock(&key)?;
    if !done.exists() {
        remove_folder(&folder)?;
        fill(&folder)?;
        fs::write(done, "")?;
    }
    Ok(folder)
}

/// Takes the lock `name`, which all `cargo xtask` processes share. Dropping the file releases it.
pub fn lock(name: &str) -> Result<File> {
    let path = cache("locks")?.join(name);
    let file = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
    let mut announced = false;
    interrupt::poll(Duration::from_millis(100), || match file.try_lock() {
        Ok(()) => Ok(Some(())),
        Err(TryLockError::Error(error)) => Err(error.into()),
        Err(TryLockError::WouldBlock) => {
            if !std::mem::replace(&mut announced, true) {
                step(format!("Waiting for another `cargo xtask` to be done with {name}"));
            }
            Ok(None)
        }
    })?;
    Ok(file)
}

pub fn remove_folder(path: &Path) -> Result<()> {
    if path.exists() {
        fs::remove_dir_all(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}

pub fn short_hash(bytes: &[u8]) -> String {
    format!("{:.8x}", Sha256::digest(bytes))
}
