//! Reads the files that `-f` arguments name.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::limits::{FILE_MIB, MIB};
use crate::{Input, parse};

/// Each path is a file, a folder, `-` for standard input, or several of those with commas between.
pub fn read(paths: &[PathBuf], is_recursive: bool) -> Input {
    let mut input = Input::default();
    for path in paths.iter().flat_map(|path| without_commas(path)) {
        let text = path.to_string_lossy();
        if text == "-" {
            load("<stdin>", Ok(io::stdin()), &mut input);
        } else if text.starts_with("http://") || text.starts_with("https://") {
            input
                .failures
                .push(format!("{text}: URLs are not fetched; pipe `curl -fsSL URL` into `-f -`"));
        } else if path.is_dir() {
            walk(&path, is_recursive, &mut input);
        } else {
            load(&text, File::open(&path), &mut input);
        }
    }
    input
}

fn without_commas(path: &Path) -> Vec<PathBuf> {
    match path.to_str() {
        Some(list) if !path.exists() => list.split(',').map(PathBuf::from).collect(),
        _ => vec![path.to_owned()],
    }
}

/// Like kubectl, it follows links to files and not to folders, so it cannot loop.
fn walk(folder: &Path, is_recursive: bool, input: &mut Input) {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match entries {
        Ok(paths) => paths,
        Err(error) => return input.failures.push(format!("{}: {error}", folder.display())),
    };
    paths.sort();
    for path in paths {
        if path.is_dir() {
            if is_recursive && !path.is_symlink() {
                walk(&path, true, input);
            }
        } else if path
            .extension()
            .is_some_and(|ending| ["json", "yaml", "yml"].iter().any(|known| ending == *known))
        {
            load(&path.to_string_lossy(), File::open(&path), input);
        }
    }
}

fn load(name: &str, opened: io::Result<impl Read>, input: &mut Input) {
    let mut bytes = Vec::new();
    match opened.and_then(|file| file.take((FILE_MIB * MIB + 1) as u64).read_to_end(&mut bytes)) {
        Ok(size) if size > FILE_MIB * MIB => {
            input
                .failures
                .push(format!("{name}: it is larger than the limit of {FILE_MIB} MiB; split it"));
        }
        Ok(_) => parse(name, &bytes, input),
        Err(error) => input.failures.push(format!("{name}: {error}")),
    }
}
