//! Every key in the store. Most records have a partition to themselves, which avoids hot
//! partitions.

use std::fmt::{Display, Write as _};
use std::marker::PhantomData;

use super::{
    ActivityMinute, ApiKey, BatchTrial, CacheEntry, DeadMessage, DlqCleanupRequest, DlqImported,
    DlqLock, FileListing, Grant, JournalPage, LargeRecord, Lease, Listing, Manifest, ResultFile,
    SplitSettings, Tombstone, Upload, WebhookDelivery,
};
use crate::domain::{
    AccountShard, Chunk, Digest, FailurePage, FileId, Job, JobId, JobRef, ManifestId, Nonce,
    Origin, Policy, Quota, Spec, UserQueue, WorkerId,
};
use crate::ports::{Change, Expect, Key, Write};

/// The key of a record of type `T`.
#[derive(Debug)]
pub struct Address<T> {
    pub key: Key,
    kind: PhantomData<fn() -> T>,
}

impl<T> Address<T> {
    fn alone(partition: impl Display) -> Self {
        // With room for most keys, since `to_string` would grow it piece by piece.
        let mut text = String::with_capacity(48);
        write!(text, "{partition}").expect("writing to memory cannot fail");
        Partition::new(text).at("-")
    }

    pub fn delete(self, expect: Expect) -> Write {
        Write { key: self.key, expect, change: Change::Delete }
    }
}

/// A partition that lists records of type `T`.
pub struct Partition<T> {
    pub(super) partition: String,
    kind: PhantomData<fn() -> T>,
}

impl<T> Partition<T> {
    fn new(partition: impl Into<String>) -> Self {
        Self { partition: partition.into(), kind: PhantomData }
    }

    pub fn at(self, place: impl Display) -> Address<T> {
        Address { key: Key::new(self.partition, place.to_string()), kind: PhantomData }
    }
}

pub fn job(id: JobId) -> Address<Job> {
    Address::alone(format_args!("job/{id}"))
}

pub fn spec(nonce: Nonce) -> Address<LargeRecord<Spec>> {
    Address::alone(format_args!("spec/{nonce}"))
}

pub fn manifests(nonce: Nonce) -> Partition<LargeRecord<Manifest>> {
    Partition::new(format!("plans/{nonce}"))
}

pub fn manifest(nonce: Nonce, manifest: ManifestId) -> Address<LargeRecord<Manifest>> {
    manifests(nonce).at(manifest)
}

pub fn chunk(nonce: Nonce, index: u32) -> Address<Chunk> {
    Address::alone(format_args!("c/{nonce}/{index:08x}"))
}

pub fn journal(nonce: Nonce) -> Partition<JournalPage> {
    Partition::new(format!("journal/{nonce}"))
}

/// A journal page's sort key is the number of entries up to its end. So listing the pages after `n`
/// gives the entries from `n` on.
pub fn journal_place(entries: u64) -> String {
    format!("{entries:012x}")
}

/// The pages of a job's index of failed chunks.
pub fn failures(nonce: Nonce) -> Partition<FailurePage> {
    Partition::new(format!("failures/{nonce}"))
}

pub fn failure_place(page: u32) -> String {
    format!("{page:06x}")
}

pub fn failure_page(nonce: Nonce, page: u32) -> Address<FailurePage> {
    failures(nonce).at(failure_place(page))
}

pub fn jobs_with_dead_letters() -> Partition<JobRef> {
    Partition::new("dlq/jobs")
}

pub fn job_with_dead_letters(job: &Job) -> Address<JobRef> {
    jobs_with_dead_letters().at(listing_place(job.id, &job.origin))
}

/// The jobs that have a [`Job::backlog`].
pub fn jobs_with_backlog() -> Partition<JobRef> {
    Partition::new("backlog")
}

/// By the hash of their bodies.
pub fn dead_messages() -> Partition<DeadMessage> {
    Partition::new("dlq/messages")
}

pub fn dlq_cleanup_request() -> Address<DlqCleanupRequest> {
    Address::alone("dlq/cleanup")
}

pub fn dlq_lock() -> Address<DlqLock> {
    Address::alone("dlq/lock")
}

pub fn dlq_imported() -> Address<DlqImported> {
    Address::alone("dlq/imported")
}

/// One tenant's jobs, or everyone's.
pub fn listings(tenant: Option<&str>) -> Partition<Listing> {
    Partition::new(tenant.map_or_else(|| "jobs".into(), |tenant| format!("jobs/{tenant}")))
}

/// The jobs that a tenant has made through OpenAI's Batches API.
pub fn api_batches(tenant: &str) -> Partition<Listing> {
    Partition::new(format!("batches/{tenant}"))
}

pub fn listings_of(id: JobId, origin: &Origin) -> impl Iterator<Item = Address<Listing>> + use<> {
    let place = listing_place(id, origin);
    let partitions = [listings(None), listings(Some(&origin.tenant))].into_iter();
    let batches = origin.is_api_batch.then(|| api_batches(&origin.tenant));
    partitions.chain(batches).map(move |partition| partition.at(&place))
}

/// A sort key that lists the newest job first.
pub fn listing_place(id: JobId, origin: &Origin) -> String {
    format!("{:016x}-{id}", u64::MAX - origin.created_at.0)
}

pub fn is_listing_place(place: &str) -> bool {
    place.split_once('-').is_some_and(|(age, id)| {
        age.len() == 16 && u64::from_str_radix(age, 16).is_ok() && id.parse::<JobId>().is_ok()
    })
}

/// The request index: points from a request's hash to the latest job that was made from it.
/// The SQLite back end knows these keys by their prefix, and indexes them in batches.
pub fn request_index(request: Digest) -> Address<JobRef> {
    Address::alone(format_args!("slot/{request}"))
}

/// The SQLite back end knows these keys by their prefix, and indexes them in batches.
pub fn cache_entry(request: Digest) -> Address<CacheEntry> {
    Address::alone(format_args!("o/{request}"))
}

pub fn lease(worker: WorkerId) -> Address<Lease> {
    Address::alone(format_args!("lease/{worker}"))
}

pub fn tombstone(nonce: Nonce) -> Address<Tombstone> {
    Address::alone(format_args!("tombstone/{nonce}"))
}

/// Format 1 kept another record under `quota/{limit}`. All that it held is learned again.
pub fn quota(limit: Digest) -> Address<Quota> {
    Address::alone(format_args!("quota/2/{limit}"))
}

/// One of a fixed ring of records.
pub fn activity(slot: u64) -> Address<ActivityMinute> {
    Address::alone(format_args!("activity/{slot}"))
}

pub fn policies() -> Partition<Policy> {
    Partition::new("policies")
}

pub fn account(tenant: &str, shard: usize) -> Address<AccountShard> {
    match shard {
        0 => Address::alone(format_args!("account/{tenant}")),
        _ => Address::alone(format_args!("account/{tenant}/{shard}")),
    }
}

pub fn user_queue(user: Digest) -> Address<UserQueue> {
    Address::alone(format_args!("line/{user}"))
}

pub fn api_keys() -> Partition<ApiKey> {
    Partition::new("keys")
}

pub fn grant(token: Digest) -> Address<Grant> {
    Address::alone(format_args!("grant/{token}"))
}

pub fn upload(file: FileId) -> Address<Upload> {
    Address::alone(format_args!("upload/{file}"))
}

/// A tenant's files in OpenAI's Files API, sorted by id.
pub fn files(tenant: &str) -> Partition<FileListing> {
    Partition::new(format!("files/{tenant}"))
}

pub fn result_files(nonce: Nonce) -> Partition<ResultFile> {
    Partition::new(format!("result-files/{nonce}"))
}

/// By the kind of call that they are for.
pub fn batch_trials(nonce: Nonce) -> Partition<BatchTrial> {
    Partition::new(format!("trials/{nonce}"))
}

pub fn split_settings(nonce: Nonce) -> Address<SplitSettings> {
    Address::alone(format_args!("intake/{nonce}"))
}

pub fn webhook_delivery(id: Digest) -> Address<WebhookDelivery> {
    Address::alone(format_args!("notice/{id}"))
}

/// The kinds of record that can fall due.
#[derive(Clone, Copy, Debug)]
pub enum Due {
    Job(JobId),
    Lease(WorkerId),
    Tombstone(Nonce),
    UserQueue(Digest),
    WebhookDelivery(Digest),
    Grant(Digest),
    Upload(FileId),
    DlqCleanup,
}

impl Due {
    pub fn of(key: &Key) -> Option<Self> {
        match key.partition.split_once('/')? {
            ("job", id) => id.parse().ok().map(Self::Job),
            ("lease", worker) => worker.parse().ok().map(Self::Lease),
            ("tombstone", nonce) => nonce.parse().ok().map(Self::Tombstone),
            ("notice", id) => id.parse().ok().map(Self::WebhookDelivery),
            ("line", user) => user.parse().ok().map(Self::UserQueue),
            ("grant", token) => token.parse().ok().map(Self::Grant),
            ("upload", file) => file.parse().ok().map(Self::Upload),
            ("dlq", "cleanup") => Some(Self::DlqCleanup),
            _ => None,
        }
    }
}
