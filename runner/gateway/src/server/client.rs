//! The gateway from inside the process: the same exchange and evidence, with no socket.

use std::io;

use proofmark_spec::Wire;

use super::dispatch;
use super::exchange::{Answer, MAX_BODY_BYTES};
use super::route::Route;
use crate::wire::{Author, Conversation, Piece, Reply, Request};

/// A reply on its way. Dropping it hangs up.
pub struct Completion(Answer);

impl Route {
    /// Asks the model for the next reply of a conversation.
    pub async fn ask(&self, wire: Wire, conversation: &Conversation) -> Result<Completion, String> {
        let request = Request::written(wire, conversation, Author::Runner);
        let mut room = Room(MAX_BODY_BYTES);
        if serde_json::to_writer(&mut room, &request.body).is_err() {
            let limit = MAX_BODY_BYTES >> 20;
            let message = format!("the request is larger than the limit of {limit} MiB");
            self.shared.note_unreadable(&message).await;
            return Err(message);
        }
        let answer =
            dispatch::begin(self.shared.clone(), request).await.ok_or("the trial has ended")?;
        Ok(Completion(answer))
    }
}

impl Completion {
    /// The text that has arrived since the last call; `None` at the end of the body.
    pub async fn next_pieces(&mut self) -> Option<Vec<Piece>> {
        Some(self.0.body.recv().await?.ok()?.pieces)
    }

    /// The whole reply, or why there is none.
    pub fn finish(mut self) -> Result<Reply, String> {
        let (reply, status) = (self.0.reply.try_recv().unwrap_or_default(), self.0.status);
        match &reply.error {
            error if !status.is_success() => {
                Err(format!("HTTP {}: {}", status.as_u16(), error.as_deref().unwrap_or_default()))
            }
            Some(error) => Err(error.clone()),
            None if reply.is_complete() => Ok(reply),
            None => Err("the model's reply was cut before it was finished".into()),
        }
    }
}

/// Takes so many bytes, and keeps none.
struct Room(usize);

impl io::Write for Room {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
