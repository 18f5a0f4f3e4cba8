//! Sealed runs in S3-compatible storage, each as its files under `PREFIX/ID`. The seal goes up
//! last, and only a run with a seal is seen. Nothing here may be called on an async thread.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use proofmark_evidence::{Error, RunDir};
use proofmark_spec::HostEnv;
use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;

use crate::exit::Warn;

const SEAL: &str = "seal.json";
const FILES_AT_ONCE: usize = 8;
const SEALS_AT_ONCE: usize = 32;
/// With none of these, the library would spend minutes asking for an EC2 instance's own role.
const CREDENTIALS: [&str; 6] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
    "AWS_SKIP_SIGNATURE",
];

/// A sealed run in a bucket.
pub struct RemoteRun {
    root: Key,
    /// When its seal arrived, by the bucket's clock.
    pub sealed_at: String,
}

impl RemoteRun {
    /// The last part of its address.
    pub fn id(&self) -> &str {
        self.root.filename().unwrap_or_default()
    }
}

/// A bucket, and a prefix in it.
pub struct Remote {
    address: String,
    bucket: Arc<dyn ObjectStore>,
    prefix: Key,
}

impl Remote {
    /// Takes an `s3://` address, and credentials from the environment.
    pub fn open(address: &str, env: &HostEnv) -> Result<Self, Error> {
        let address = address.trim_end_matches('/');
        let usage = |cause: &dyn std::fmt::Display| Error::Usage(format!("{address}: {cause}"));
        let rest = address
            .strip_prefix("s3://")
            .ok_or_else(|| usage(&"an address is s3://BUCKET/PREFIX"))?;
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let variable = |name: &str| env.variable(name);
        if CREDENTIALS.into_iter().all(|name| variable(name).is_none()) {
            return Err(usage(&"no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
        }
        let retry = RetryConfig {
            max_retries: 5,
            retry_timeout: Duration::from_secs(60),
            ..RetryConfig::default()
        };
        let mut builder = settings(env).with_bucket_name(bucket).with_retry(retry);
        if ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"]
            .into_iter()
            .filter_map(variable)
            .any(|url| url.starts_with("http://"))
        {
            builder = builder.with_allow_http(true);
        }
        Ok(Self {
            address: address.to_owned(),
            bucket: Arc::new(builder.build().map_err(|error| usage(&error))?),
            prefix: Key::parse(prefix).map_err(|error| usage(&error))?,
        })
    }

    /// Uploads a run, and returns its address.
    pub fn push(&self, run: &RunDir, id: &str) -> Result<String, Error> {
        let root = self.prefix.clone().join(id);
        let push = async {
            let earlier = self.seal(&root).await?;
            if let Some(seal) = &earlier
                && *seal != std::fs::read(run.seal_path())?
            {
                return Err(io::Error::other(format!("it already has another run of the id {id}")));
            }
            let mut files = vec![run.events_path()];
            files.extend(
                [run.signature_path(), run.key_path()].into_iter().filter(|path| path.exists()),
            );
            for blob in std::fs::read_dir(run.path().join("blobs")).into_iter().flatten() {
                files.push(blob?.path());
            }
            let upload = |path: PathBuf| {
                let parts = path.strip_prefix(run.path()).unwrap_or(&path).iter();
                self.upload(
                    parts.fold(root.clone(), |key, part| key.join(&*part.to_string_lossy())),
                    path,
                )
            };
            stream::iter(files)
                .map(upload)
                .buffer_unordered(FILES_AT_ONCE)
                .try_collect::<()>()
                .await?;
            // The seal's time is the run's place among the others, which a second push must keep.
            if earlier.is_some() { Ok(()) } else { upload(run.seal_path()).await }
        };
        self.wait(push).map(|()| format!("{}/{id}", self.address))
    }

    /// The run at the address, the newest for `latest`, or else every run under it, oldest first.
    pub fn list(&self, warn: Warn<'_>) -> Result<Vec<RemoteRun>, Error> {
        self.wait(self.find(warn))
    }

    /// As [`Self::list`], where there must be one.
    pub fn require(&self, warn: Warn<'_>) -> Result<Vec<RemoteRun>, Error> {
        match self.list(warn)? {
            none if none.is_empty() => {
                Err(Error::Usage(format!("{}: no whole run is there", self.address)))
            }
            runs => Ok(runs),
        }
    }

    /// Fills an empty run's directory with the files of one of its runs.
    pub fn fetch(&self, remote: &RemoteRun, into: &RunDir) -> Result<(), Error> {
        self.wait(self.download_run(&remote.root, into))
    }

    fn wait<T>(&self, work: impl Future<Output = io::Result<T>>) -> Result<T, Error> {
        Handle::current().block_on(work).map_err(Error::io(Path::new(&self.address)))
    }

    /// In the order in which their seals arrived, by the bucket's clock. An id has its own machine's.
    async fn find(&self, warn: Warn<'_>) -> io::Result<Vec<RemoteRun>> {
        if self.seal(&self.prefix).await?.is_some() {
            return Ok(vec![RemoteRun { root: self.prefix.clone(), sealed_at: String::new() }]);
        }
        let only_newest = self.prefix.filename() == Some("latest");
        let parent: Key = self
            .prefix
            .parts()
            .take(self.prefix.parts().count() - usize::from(only_newest))
            .collect();
        let mut candidates = self.bucket.list_with_delimiter(Some(&parent)).await?.common_prefixes;
        candidates.retain(|root| {
            root.filename().is_some_and(|id| id.starts_with(|c: char| c.is_ascii_digit()))
        });
        let dated = stream::iter(candidates).map(|root| async move {
            match self.bucket.head(&root.clone().join(SEAL)).await {
                Ok(seal) => Ok((Some(seal.last_modified), root)),
                Err(object_store::Error::NotFound { .. }) => Ok((None, root)),
                Err(error) => Err(error),
            }
        });
        let mut dated: Vec<_> = dated.buffer_unordered(SEALS_AT_ONCE).try_collect().await?;
        dated.sort();
        let mut whole = dated.split_off(dated.partition_point(|(time, _)| time.is_none()));
        if only_newest {
            whole.drain(..whole.len().saturating_sub(1));
            dated.retain(|(_, root)| whole.iter().all(|(_, newest)| root > newest));
        }
        for (_, root) in dated {
            warn(format!("{root} has no seal, so its upload did not finish"));
        }
        let dated = whole.into_iter().filter_map(|(time, root)| Some((time?.to_string(), root)));
        Ok(dated.map(|(sealed_at, root)| RemoteRun { root, sealed_at }).collect())
    }

    async fn seal(&self, root: &Key) -> io::Result<Option<Vec<u8>>> {
        match self.bucket.get(&root.clone().join(SEAL)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?.bytes().await?.into())),
        }
    }

    async fn upload(&self, key: Key, path: PathBuf) -> io::Result<()> {
        let (mut file, mut object) =
            (File::open(path)?, BufWriter::new(self.bucket.clone(), key).with_max_concurrency(2));
        let mut buffer = vec![0; 256 << 10];
        while let read @ 1.. = file.read(&mut buffer)? {
            object.write_all(&buffer[..read]).await?;
        }
        object.shutdown().await
    }

    /// Only the names that a run has are fetched, so no key decides where a file is written.
    async fn download_run(&self, root: &Key, run: &RunDir) -> io::Result<()> {
        let objects = self.bucket.list(Some(root)).map_err(io::Error::from);
        let download = |object: object_store::ObjectMeta| async move {
            let name = &object.location.as_ref()[root.as_ref().len()..].trim_start_matches('/');
            let is_blob = name.strip_prefix("blobs/").is_some_and(|hex| {
                hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit())
            });
            if !is_blob && !["events.jsonl", SEAL, "seal.sig", "seal.pub"].contains(name) {
                return Ok(());
            }
            let (mut file, mut chunks) = (
                File::create(run.path().join(name))?,
                self.bucket.get(&object.location).await?.into_stream(),
            );
            while let Some(chunk) = chunks.try_next().await? {
                file.write_all(&chunk)?;
            }
            Ok(())
        };
        objects.try_for_each_concurrent(FILES_AT_ONCE, download).await
    }
}

/// The settings in the `AWS_*` variables. An empty one is unset, as it is everywhere else.
fn settings(env: &HostEnv) -> AmazonS3Builder {
    // A large log takes longer than the library allows a request, so only silence is a failure.
    let client =
        ClientOptions::new().with_timeout_disabled().with_read_timeout(Duration::from_secs(60));
    let mut builder = AmazonS3Builder::new().with_client_options(client);
    for (name, value) in env.variables().filter(|(name, _)| name.starts_with("AWS_")) {
        if let Ok(key) = name.to_ascii_lowercase().parse() {
            builder = builder.with_config(key, value);
        }
    }
    builder
}
