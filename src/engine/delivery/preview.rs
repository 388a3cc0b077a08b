//! Streams the text of the first unfinished position while it is generated. Nothing here is stored,
//! so only readers in the worker's own process see it.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use utoipa::ToSchema;

use super::{Cursor, Order, Results, Update, Updates};
use crate::domain::JobId;
use crate::engine::error::{Error, Result};
use crate::engine::job_cache::{Preview, Scope};
use crate::records::Manifest;

/// More text of an answer that is still being generated. The result that follows replaces it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Delta {
    pub index: u32,
    pub source: String,
    pub text: String,
    /// A retry has begun: discard the text so far.
    pub restart: bool,
}

impl Results {
    /// [`Results::follow`], with an [`Update::Delta`] whenever the next result's text grows.
    pub async fn follow_with_deltas(
        self: &Arc<Self>,
        scope: Scope<'_>,
        id: JobId,
        cursor: Cursor,
    ) -> Result<Updates> {
        if cursor.order != Order::Input {
            return Err(Error::Invalid("deltas come in input order only; ask for that".into()));
        }
        let handle = self.jobs.find(scope, id).await?;
        let deltas = DeltaStream {
            previews: handle.previews.subscribe(),
            updates: self.follow(scope, id, cursor).await?,
            manifest: self.data.manifest(&*handle.job()?).await?,
            position: cursor.position,
            preview: None,
            shown: 0,
            held: None,
        };
        let updates =
            stream::unfold(
                deltas,
                |mut deltas| async move { Some((deltas.next().await?, deltas)) },
            );
        Ok(updates.boxed())
    }
}

struct DeltaStream {
    updates: Updates,
    previews: watch::Receiver<BTreeMap<u32, Preview>>,
    manifest: Arc<Manifest>,
    position: u32,
    /// Kept after its call has ended, so that a slow reader still gets all the text.
    preview: Option<Preview>,
    shown: usize,
    /// An update that is held back until the deltas before it have been sent.
    held: Option<Update>,
}

impl DeltaStream {
    async fn next(&mut self) -> Option<Result<Update>> {
        loop {
            if let Some(delta) = self.unshown() {
                return Some(Ok(Update::Delta(delta)));
            }
            if let Some(update) = self.held.take() {
                self.move_past(&update);
                return Some(Ok(update));
            }
            let preview = self.preview.as_mut();
            tokio::select! {
                biased;
                update = self.updates.next() => match update? {
                    Ok(update) => self.held = Some(update),
                    Err(error) => return Some(Err(error)),
                },
                Ok(()) = self.previews.changed() => {}
                Some(()) = async { preview?.changed().await.ok() } => {}
            }
        }
    }

    fn unshown(&mut self) -> Option<Delta> {
        let is_new =
            |preview: &&Preview| self.preview.as_ref().is_none_or(|own| !own.same_channel(preview));
        let begun = self.previews.borrow_and_update().get(&self.position).filter(is_new).cloned();
        let restart = begun.is_some() && std::mem::take(&mut self.shown) > 0;
        self.preview = begun.or(self.preview.take());

        let text = self.preview.as_mut()?.borrow_and_update()[self.shown..].to_owned();
        self.shown += text.len();
        (restart || !text.is_empty()).then(|| {
            let source = self.manifest.source_of(self.position).map(|source| source.name.clone());
            Delta { index: self.position, source: source.unwrap_or_default(), text, restart }
        })
    }

    fn move_past(&mut self, update: &Update) {
        if let Update::Results(batch) = update
            && let Some((cursor, _)) = batch.last()
            && cursor.position != self.position
        {
            (self.position, self.preview, self.shown) = (cursor.position, None, 0);
        }
    }
}
