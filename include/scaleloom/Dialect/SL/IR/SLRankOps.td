//===- SLRankOps.td - Ops of a program with several ranks --*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A collective's parts are along the first axis, as libraries send them. Any other
// axis is a transpose beside the op, which fuses as the others do.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_IR_SLRANKOPS_TD
#define SCALELOOM_DIALECT_SL_IR_SLRANKOPS_TD

class SL_GroupOp<string mnemonic, list<Trait> traits = []>
    : SL_Op<mnemonic, !listconcat([NoMemoryEffect], traits)> {
  dag groupArguments = (ins AnyRankedTensor:$input, OptionalAttr<I64ElementsAttr>:$groups);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

class SL_CollectiveOp<string mnemonic> : SL_GroupOp<mnemonic> {
  let arguments = groupArguments;
  let assemblyFormat = "$input (`groups` $groups^)? attr-dict `:` type($input) `->` type($result)";
}

def SL_RankOp : SL_Op<"rank", [Pure]> {
  let summary = "The number of the rank that runs the program, from 0";
  let description = [{
    It is known at load.

    ```mlir
    %rank = sl.rank : tensor<i32>
    ```
  }];
  let results = (outs 0DTensorOf<[I32]>:$result);
  let builders = [OpBuilder<(ins), [{
    $_state.addTypes(RankedTensorType::get({}, $_builder.getI32Type()));
  }]>];
  let assemblyFormat = "attr-dict `:` type($result)";
}

def SL_ShardOp : SL_GroupOp<"shard"> {
  let summary = "This rank's part of a tensor that every rank has";
  let description = [{
    `axis` is cut into equal parts, one for each rank of a group. Nothing is sent.

    ```mlir
    %own = sl.shard %codes axis = 1 : tensor<64x128xf4E2M1FN> -> tensor<64x64xf4E2M1FN>
    ```
  }];
  let arguments = !con(groupArguments, (ins I64Attr:$axis));
  let assemblyFormat = [{
    $input `axis` `=` $axis (`groups` $groups^)? attr-dict `:` type($input) `->` type($result)
  }];
}

def SL_AllReduceOp : SL_CollectiveOp<"all_reduce"> {
  let summary = "Gives each rank the sum of all ranks' tensors";
  let description = [{
    It takes f32, f64, i32 or i64. The sum may be formed in any order, and is the same on
    every rank.

    As for each collective, a row of `groups` lists ranks that work together, in order.
    With no `groups`, that is all of them. Every rank must run the op.

    ```mlir
    %y = sl.all_reduce %partial : tensor<?x64xf32> -> tensor<?x64xf32>
    %z = sl.all_reduce %y groups dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>
        : tensor<?x64xf32> -> tensor<?x64xf32>
    ```
  }];
}

def SL_AllGatherOp : SL_CollectiveOp<"all_gather"> {
  let summary = "Gives each rank all ranks' tensors, along a new first axis";
  let description = [{
    ```mlir
    %all = sl.all_gather %own : tensor<?x64xf32> -> tensor<2x?x64xf32>
    ```
  }];
}

def SL_ReduceScatterOp : SL_CollectiveOp<"reduce_scatter"> {
  let summary = "Gives rank `i` the sum of all ranks' `input[i]`";
  let description = [{
    ```mlir
    %own = sl.reduce_scatter %partial : tensor<2x?x64xf32> -> tensor<?x64xf32>
    ```
  }];
}

def SL_AllToAllOp : SL_CollectiveOp<"all_to_all"> {
  let summary = "Rank `i`'s `input[j]` becomes rank `j`'s `result[i]`";
  let description = [{
    ```mlir
    %received = sl.all_to_all %sent : tensor<2x?x64xf32> -> tensor<2x?x64xf32>
    ```
  }];
}

#endif // SCALELOOM_DIALECT_SL_IR_SLRANKOPS_TD
