tapegrad_core_part(ops
  attention.c attention_blocks.c batch_norm.c borrow.c channels.c checks.c class_loss.c constructors.c conv.c
  conversions.c ctc_loss.c distances.c dlpack.c elementwise.c elementwise_rules.c epilogue.c fold.c gather.c glu.c
  gradients.c grid_sample.c in_place.c index_codes.c index_select.c interpolate.c lerp.c linear.c matmul.c pair_loss.c
  pool.c pool_rules.c queries.c ranking.c recurrence.c recurrence_unrolled.c recurrent.c reduction.c regions.c remap.c
  resample.c resampling.c reshape.c row_norm.c rules.c scan.c scatter.c softmax.c strided.c sum.c table.c transfer.c
  update.c upsample.c windows.c)
tapegrad_core_part(composites
  composite/affine_grid.c composite/class_losses.c composite/composite.c composite/contraction.c composite/derivatives.c
  composite/dropouts.c composite/einsum.c composite/element_losses.c composite/elementwise.c
  composite/embedding_losses.c composite/indexing.c composite/loss_call.c composite/loss_options.c composite/norms.c
  composite/parts.c composite/patches.c composite/rearranging.c composite/selections.c composite/statistics.c)

# The kernels do the arithmetic, so more inlining here would add only size.
target_compile_options(tapegrad_ops PRIVATE $<$<CONFIG:Release>:-O2>)
set_source_files_properties(borrow.c dlpack.c gradients.c PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
target_compile_options(tapegrad_composites PRIVATE $<$<CONFIG:Release>:-Os>)
