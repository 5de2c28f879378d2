// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {Blocks} from "./Blocks.sol";
import {Signatures} from "./Signatures.sol";

/// @title Who shared what, with whom, for what purpose and at what privacy cost
contract Assay is Blocks {
    /// @notice The sender becomes the admin.
    /// @param id A random number, which keeps the signatures of two deployments apart.
    constructor(bytes32 id) Ownable(msg.sender) Signatures(id) {}
}
