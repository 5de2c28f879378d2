// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";

/// @title EIP-712 signatures that hold in this deployment only
/// @dev OpenZeppelin's EIP712 has no salt, and a reset chain repeats its id and its addresses.
/// The notice of each error is the message that clients show, with the arguments filled in.
abstract contract Signatures {
    bytes32 private constant DOMAIN =
        keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract,bytes32 salt)");

    /// @notice The random salt of this deployment's EIP-712 domain.
    bytes32 public immutable deploymentId;

    /// @notice The signature lapsed at {expiry}, and the chain's time is {time}. Check the clocks, and sign anew.
    error SignatureExpired(uint64 expiry, uint64 time);

    constructor(bytes32 id) {
        deploymentId = id;
    }

    /// @notice The chain's time in seconds, as this contract sees it.
    function clock() public view returns (uint64) {
        return uint64(block.timestamp);
    }

    function _digest(bytes32 structHash) internal view returns (bytes32) {
        bytes32 domain = keccak256(
            abi.encode(DOMAIN, keccak256("Assay"), keccak256("1"), block.chainid, address(this), deploymentId)
        );
        return keccak256(abi.encodePacked(hex"1901", domain, structHash));
    }

    function _requireFresh(uint64 expiry) internal view {
        if (clock() > expiry) revert SignatureExpired(expiry, clock());
    }

    /// @dev Zero, which is never a member's address, if the signature is malformed.
    function _signer(bytes32 digest, bytes calldata signature) internal pure returns (address signer) {
        // slither-disable-next-line unused-return
        (signer,,) = ECDSA.tryRecoverCalldata(digest, signature);
    }
}
