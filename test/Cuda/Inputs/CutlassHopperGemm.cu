//===- CutlassHopperGemm.cu - CUTLASS's wgmma GEMMs -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The inputs are A and B, of the types LEFT and RIGHT. If those differ, CUTLASS
// converts A in registers, and gives it to wgmma from there. With a CLUSTER of
// 2, the blocks share B by multicast.
//
//===----------------------------------------------------------------------===//

#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using bf16 = cutlass::bfloat16_t;
using Chip = cutlass::arch::Sm90;
using Tile = cute::Shape<cute::_128, cute::_128, cute::Int<TILE_K>>;
using Cluster = cute::Shape<cute::Int<CLUSTER>, cute::_1, cute::_1>;
using Unit = cutlass::arch::OpClassTensorOp;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Chip, Unit, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
    SUM, SUM, void, RowMajor, 4, SUM, RowMajor, 4,
    cutlass::epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Chip, Unit, LEFT, RowMajor, 16 / sizeof(LEFT), RIGHT, ColumnMajor,
    16 / sizeof(RIGHT), SUM, Tile, Cluster,
    cutlass::gemm::collective::StageCountAutoCarveout<sizeof(
        Epilogue::SharedStorage)>,
    cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Kernel =
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>,
                                         Mainloop, Epilogue>;

#include "CutlassLaunch.h"

static void setOperands(Kernel::Arguments &arguments, char **inputs) {
  const int k = cute::get<2>(arguments.problem_shape);
  arguments.mainloop = {upload<LEFT>(read(inputs[0])),
                        {k, cute::_1(), 0},
                        upload<RIGHT>(read(inputs[1])),
                        {k, cute::_1(), 0}};
}
