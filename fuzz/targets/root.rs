//! A temporary directory that stands for the whole file system, since an input can name any path.

use std::fs;
use std::path::PathBuf;

use proofmark_spec::HostEnv;
use tempfile::TempDir;

/// Where the input is, inside the root.
pub const INPUT: &str = "/input";

pub struct Root {
    directory: TempDir,
    /// It has no variable but `HOME`, which is `/home`.
    pub host: HostEnv,
}

impl Root {
    /// A root with these files. Each of `inputs` is another name of [`INPUT`].
    pub fn new(files: &[(&str, &str)], inputs: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let place = |path: &str| -> PathBuf {
            let whole = directory.path().join(path.trim_start_matches('/'));
            fs::create_dir_all(whole.parent().unwrap()).unwrap();
            whole
        };
        for (path, text) in files.iter().chain(&[(INPUT, ""), ("/tmp/.keep", "")]) {
            fs::write(place(path), text).unwrap();
        }
        inputs.iter().for_each(|path| fs::hard_link(place(INPUT), place(path)).unwrap());
        // SAFETY: no other thread reads the environment.
        unsafe {
            std::env::vars_os().for_each(|(name, _)| std::env::remove_var(name));
            std::env::set_var("HOME", "/home");
        }
        Self { directory, host: HostEnv::capture() }
    }

    /// Runs `work` on a thread that sees only the root. libFuzzer's own thread keeps its files.
    pub fn enter(&self, input: &[u8], work: impl FnOnce() + Send) {
        let confined = || {
            // SAFETY: the call only gives this thread a root and a directory of its own.
            assert_eq!(unsafe { libc::unshare(libc::CLONE_FS) }, 0);
            std::os::unix::fs::chroot(&self.directory).expect("fuzz/run gives the right to chroot");
            std::env::set_current_dir("/").unwrap();
            fs::write(INPUT, input).unwrap();
            work();
        };
        std::thread::scope(|scope| scope.spawn(confined).join()).unwrap();
    }
}
