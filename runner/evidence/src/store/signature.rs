//! Ed25519 signatures of a seal, with keys in PEM as OpenSSL writes them.

use std::path::Path;
use std::{fs, io};

use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePublicKey};
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};

use super::durable;
use super::runs::RunDir;
use crate::error::Error;
use crate::format::blob::sha256_hex;

fn read_key<K, E: std::fmt::Display>(
    path: &Path,
    what: &str,
    decode: impl Fn(&str) -> Result<K, E>,
) -> Result<K, Error> {
    let unusable = |cause: String| {
        Error::Usage(format!("{}: not an Ed25519 {what} key in PEM: {cause}", path.display()))
    };
    let text = fs::read_to_string(path).map_err(|error| unusable(error.to_string()))?;
    decode(text.trim_start_matches('\u{feff}').trim()).map_err(|error| unusable(error.to_string()))
}

/// A private key that signs seals.
pub struct Signer(SigningKey);

impl Signer {
    /// Reads a private key in PKCS #8 PEM.
    pub fn read(path: &Path) -> Result<Self, Error> {
        read_key(path, "private", SigningKey::from_pkcs8_pem).map(Self)
    }

    /// Signs the seal of a run that has just been verified.
    pub fn sign_run(&self, run: &RunDir) -> Result<(), Error> {
        self.sign(run, &fs_err::read(run.seal_path())?)
    }

    pub(crate) fn sign(&self, run: &RunDir, seal: &[u8]) -> Result<(), Error> {
        let key = self.0.verifying_key().to_public_key_pem(LineEnding::LF);
        durable::publish(&run.key_path(), key.expect("a key has a PEM form").as_bytes())?;
        durable::publish(&run.signature_path(), &self.signature_of(seal))
    }

    /// The signature of any bytes.
    pub fn signature_of(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }

    /// The key that checks its signatures.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }
}

/// A key that checks signatures.
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// Reads a public key in PEM.
    pub fn read(path: &Path) -> Result<Self, Error> {
        read_key(path, "public", VerifyingKey::from_public_key_pem).map(Self)
    }

    /// The id by which in-toto's tools know the key.
    pub fn id(&self) -> String {
        let key = hex::encode(self.0.as_bytes());
        let described =
            format!(r#"{{"keytype":"ed25519","keyval":{{"public":"{key}"}},"scheme":"ed25519"}}"#);
        sha256_hex(described.as_bytes())
    }

    /// Succeeds only if this key signed the run's seal. It does not verify the log.
    pub fn check(&self, run: &RunDir) -> Result<(), Error> {
        let path = run.signature_path();
        let signature = match fs_err::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(Error::damaged(&path, "the run is not signed"));
            }
            read => read?,
        };
        let seal = fs_err::read(run.seal_path())?;
        Signature::from_slice(&signature)
            .and_then(|signature| self.0.verify_strict(&seal, &signature))
            .map_err(|_| Error::damaged(&path, "this is not that key's signature of the seal"))
    }
}
