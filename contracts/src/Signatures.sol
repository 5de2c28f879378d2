// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {Storage, chainTime} from "./Storage.sol";

/// @title EIP-712 signatures that hold in this network only
/// @dev OpenZeppelin's EIP712 has no salt, and a reset chain repeats its id and its addresses.
/// The domain names the network's first contract, so that tokens and transcripts outlast an upgrade.
library Signatures {
    bytes32 private constant DOMAIN =
        keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract,bytes32 salt)");

    /// @notice The signature lapsed at {expiry}, and the chain's time is {time}. Check the clocks, and sign anew.
    error SignatureExpired(uint64 expiry, uint64 time);

    function digest(Storage storage s, bytes32 structHash) internal view returns (bytes32) {
        bytes32 domain =
            keccak256(abi.encode(DOMAIN, keccak256("Assay"), keccak256("1"), block.chainid, s.origin, s.deploymentId));
        return keccak256(abi.encodePacked(hex"1901", domain, structHash));
    }

    function requireFresh(uint64 expiry) internal view {
        if (chainTime() > expiry) revert SignatureExpired(expiry, chainTime());
    }

    /// @dev Zero, which is never a member's address, if the signature is malformed.
    function signer(bytes32 hashed, bytes calldata signature) internal pure returns (address account) {
        // slither-disable-next-line unused-return
        (account,,) = ECDSA.tryRecoverCalldata(hashed, signature);
    }
}
