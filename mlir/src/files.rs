//! Writing a file so that a failure loses nothing.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

/// Replaces a file at once, so it may be one that was just read. A device or a pipe is written to.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let old = fs::metadata(&target).ok();
    if old.as_ref().is_some_and(|it| !it.is_file()) {
        return fs::write(&target, bytes);
    }
    let permissions = old.map_or(PermissionsExt::from_mode(0o666), |it| it.permissions());
    let mut file = tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(target.parent().unwrap_or(&target))?;
    file.write_all(bytes)?;
    Ok(file.persist(&target).map(drop)?)
}
