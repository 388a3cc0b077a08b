//! Where output goes. A file is written beside its place and moved there when it is whole, so a
//! good one is never replaced by half of one.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::cli::exit::Stop;
use crate::cli::terminal::note;

pub enum Destination {
    Stdout(io::Stdout),
    /// A device or a named pipe, which cannot be replaced.
    Direct(File),
    Staged {
        file: File,
        staging: TempPath,
        target: PathBuf,
    },
}

impl Destination {
    pub fn open(path: Option<&Path>, inputs: &[PathBuf]) -> Result<Self, Stop> {
        let Some(path) = path.filter(|path| *path != Path::new("-")) else {
            return Ok(Self::Stdout(io::stdout()));
        };
        // Through any link, so that the link stays one.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        if inputs.iter().any(|input| fs::canonicalize(input).is_ok_and(|input| input == target)) {
            return Err(Stop::usage(format!(
                "{} is also an input; write the output to another file",
                path.display()
            )));
        }
        Self::open_file(path, target).map_err(|error| {
            Stop::usage(format!("cannot write {}: {error}; name another file", path.display()))
        })
    }

    fn open_file(path: &Path, target: PathBuf) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return File::create(path).map(Self::Direct);
        }
        // The same name each time, so that what a killed run left behind does not pile up.
        let staging = target.with_file_name(format!(
            ".{}.partial",
            target.file_name().unwrap_or_default().display()
        ));
        fs::remove_file(&staging).ok();
        let file = File::create_new(&staging)?;
        let staging = TempPath::try_from_path(staging)?;
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        Ok(Self::Staged { file, staging, target })
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Stdout(stdout) if stdout.is_terminal())
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Stdout(stdout) => stdout,
            Self::Direct(file) | Self::Staged { file, .. } => file,
        }
    }

    pub fn close(self, is_whole: bool) -> Result<(), Stop> {
        let Self::Staged { file, staging, target } = self else { return Ok(()) };
        if !is_whole {
            note(format_args!("{} is not written, since the job has not ended", target.display()));
            return Ok(());
        }
        let persist = || staging.persist(target).map_err(|failed| failed.error);
        file.sync_all().and_then(|()| persist()).map_err(|error| Stop::of_output(&error))
    }
}
