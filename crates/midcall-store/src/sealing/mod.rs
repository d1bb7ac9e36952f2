//! Encryption of what must not be readable in the database.
//!
//! Rows are sealed with a random data key, which is stored sealed with the operator's key, so a rotation rewrites one
//! row. It can also add a new data key, and the earlier ones then only open what they sealed.
//!
//! Each process derives its own AES key from the data key and counts its nonces, so no nonce repeats however many rows
//! are written.

pub mod data_key;

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use midcall_core::id::Id;
use midcall_core::json;
use midcall_core::signature::Key;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::data_key::DataKeys;
use crate::{Result, StoreError};

/// 32 bytes, written in base64.
#[derive(Clone, PartialEq)]
pub struct EncryptionKey(pub(crate) [u8; 32]);

impl EncryptionKey {
    /// A new key.
    pub fn random() -> Self {
        Self(rand::random())
    }

    /// The text that it is parsed from.
    pub fn encoded(&self) -> String {
        STANDARD.encode(self.0)
    }
}

impl fmt::Debug for EncryptionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("EncryptionKey")
    }
}

impl FromStr for EncryptionKey {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = STANDARD.decode(text.trim()).ok().and_then(|bytes| bytes.try_into().ok());
        let problem = "an encryption key is 32 bytes in base64, as `openssl rand -base64 32` prints";
        bytes.map(Self).ok_or_else(|| StoreError::Setup(problem.into()))
    }
}

type Salt = [u8; 16];

/// Encrypts values with one key, and decrypts them with that or an earlier one.
pub struct Sealer {
    root: Key,
    /// Oldest first.
    earlier: Vec<Key>,
    /// The newest call there was when each of the latest keys was made, oldest first.
    made_after: Vec<i64>,
    salt: Salt,
    own: LessSafeKey,
    sealed: AtomicU64,
}

fn derive(root: &Key, salt: &Salt) -> LessSafeKey {
    LessSafeKey::new(
        UnboundKey::new(&AES_256_GCM, &root.digest(b"\0", &[b"seal", salt])).expect("the digest is 32 bytes"),
    )
}

fn nonce(count: [u8; 8]) -> Nonce {
    Nonce::assume_unique_for_key(std::array::from_fn(|index| count.get(index).copied().unwrap_or(0)))
}

impl Sealer {
    pub fn new(key: &EncryptionKey) -> Self {
        let (root, salt) = (Key::from_bytes("", &key.0), rand::random());
        Self {
            own: derive(&root, &salt),
            root,
            earlier: Vec::new(),
            made_after: Vec::new(),
            salt,
            sealed: AtomicU64::new(0),
        }
    }

    /// None if there is no key.
    fn of_keys(DataKeys { keys, made_after }: DataKeys) -> Option<Self> {
        let (newest, earlier) = keys.as_chunks().0.split_last()?;
        let earlier = earlier.iter().map(|key| Key::from_bytes("", key)).collect();
        Some(Self { earlier, made_after, ..Self::new(&EncryptionKey(*newest)) })
    }

    /// `owner` binds the result to its row, so that it cannot be moved to another tenant's.
    pub fn seal(&self, owner: i64, value: &impl Serialize) -> Vec<u8> {
        let count = self.sealed.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        let mut sealed = json::bytes(value);
        let owner = Aad::from(owner.to_be_bytes());
        self.own
            .seal_in_place_append_tag(nonce(count), owner, &mut sealed)
            .expect("a row is far below AES-GCM's limit");
        sealed.extend(self.salt.iter().chain(&count));
        sealed
    }

    /// The value that [`seal`](Self::seal) was given with this `owner`.
    pub fn open<T: DeserializeOwned>(&self, owner: i64, mut sealed: Vec<u8>) -> Result<T> {
        let mut open = || {
            let (rest, count) = sealed.split_last_chunk_mut::<8>()?;
            let (body, salt) = rest.split_last_chunk_mut::<16>()?;
            let open_with = |key: &LessSafeKey, body: &mut [u8]| {
                let plain = key.open_in_place(nonce(*count), Aad::from(owner.to_be_bytes()), body);
                plain.ok().map(|plain| serde_json::from_slice(plain))
            };
            if *salt == self.salt {
                return open_with(&self.own, body);
            }
            // The wrong key spoils the bytes, so each gets a copy.
            let mut newest_first = self.earlier.iter().chain([&self.root]).rev();
            newest_first.find_map(|root| open_with(&derive(root, salt), &mut body.to_vec()))
        };
        Ok(open().ok_or_else(|| StoreError::Corrupt("its seal is broken".into()))??)
    }

    /// A keyed hash. It keeps the first key, so that a rotation loses no shared action.
    pub fn digest(&self, parts: &[&[u8]]) -> [u8; 32] {
        digest_with(self.first_key(), parts)
    }

    /// A keyed hash, by the key that was the newest when the call began. So a rotation changes nothing for the calls
    /// before it, and the keys before it give nothing for the calls after it.
    pub fn digest_for_call(&self, call: Id, parts: &[&[u8]]) -> [u8; 32] {
        let mut newest_first = self.earlier.iter().chain([&self.root]).rev().zip(self.made_after.iter().rev());
        let key = newest_first.find(|(_, last_call)| call.0 > **last_call).map(|(key, _)| key);
        digest_with(key.unwrap_or(self.first_key()), parts)
    }

    fn first_key(&self) -> &Key {
        self.earlier.first().unwrap_or(&self.root)
    }
}

fn digest_with(key: &Key, parts: &[&[u8]]) -> [u8; 32] {
    key.digest(b"\0", &[&[b"digest".as_slice()], parts].concat())
}
