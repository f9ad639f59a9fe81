//! A task's rows in the shared storage: a segment whose blocks are encoded batches.

use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{Consumer, Flow, Pipeline, Push, Schedule};
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::dataset::{BlockFormat, Segment};
use crate::storage::segment::{Block, SegmentReader, SegmentWriter};
use crate::storage::{Durability, FilePin};

/// It makes no file unless it gets a block.
#[derive(Default)]
pub struct PartWriter(Option<SegmentWriter>);

impl PartWriter {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn push(&mut self, cx: Context, block: &[u8], rows: usize) -> Result<()> {
        let writer = self
            .0
            .take()
            .map_or_else(|| SegmentWriter::new(cx.store, Durability::Part), Ok)?;
        self.0.insert(writer).push(block, rows)
    }

    pub fn publish(self, cx: Context) -> Result<Option<(Segment, FilePin)>> {
        cx.check_stop()?;
        let publish =
            |writer: SegmentWriter| writer.publish(BlockFormat::Arrays, Vec::new(), Vec::new(), cx.control.stop());
        self.0.map(publish).transpose()
    }
}

pub fn read(cx: Context, part: &Segment, consumer: Consumer) -> Flow {
    let reader = SegmentReader::open(cx.store, part, cx.control.stop())?;
    let read = |block: &Block, push: Push| push(Batch::from_bytes(reader.read(*block)?.into())?);
    consumer(Pipeline::new(reader.blocks().iter().map(Ok), Schedule::Ordered, &read))
}
