//! A workspace's files, and what changed among them.

use crate::format::blob::BlobRef;
use crate::words;

payloads! {
    /// One entry of a workspace manifest.
    pub struct FileEntry {
        pub path: String,
        #[serde(flatten)]
        pub state: FileState,
    }

    /// What is at a path of a workspace.
    pub struct FileState {
        #[serde(rename = "type")]
        pub file_type: FileType,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub executable: bool,
        /// The permission bits, where they are not 644, or 755 for a directory or an executable.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub mode: Option<u32>,
        /// When a file was last written, in nanoseconds from 1970. Build tools go by it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub modified_ns: Option<i64>,
        /// A file's bytes; absent for a file too large to keep, and for most build output.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub content: Option<BlobRef>,
        /// Where a link points.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub target: Option<String>,
    }

    /// One path that differs from the starting workspace.
    pub struct WorkspaceChanged {
        pub path: String,
        pub change: Change,
        /// What is there now; null for a deleted path. A skipped path has it only where nothing
        /// changed but a file's time or a directory's mode, or where it is git's index.
        pub after: Option<FileState>,
    }
}

impl FileState {
    /// The permission bits, whether they are stated or the usual ones.
    pub fn permissions(&self) -> u32 {
        let is_entered = self.executable || self.file_type == FileType::Directory;
        self.mode.unwrap_or(if is_entered { 0o755 } else { 0o644 })
    }
}

words! {
    /// What kind of thing is at a path.
    pub enum FileType {
        File = "file",
        Directory = "directory",
        Link = "link",
        /// A socket, pipe or device.
        Special = "special",
    }
}

words! {
    /// How a path differs from the starting workspace.
    pub enum Change {
        Added = "added",
        Modified = "modified",
        Deleted = "deleted",
        /// Changed, but left out of the diff.
        Skipped = "skipped",
    }
}
